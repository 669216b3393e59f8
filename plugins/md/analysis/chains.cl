// The squared radius of gyration and end-to-end distance of each molecule. Its particles are listed so that
// each follows the one it is bonded to, and it is made whole by taking every bond's nearest image.
// The fourth component of a position is the mass.
kernel void measure_chains(int molecules, global const int *starts, global const int *parents,
                           global const int2 *ends, global const float4 *fractions, float4 periodic,
                           float16 box, global float4 *whole, global float2 *sizes) {
    int molecule = get_global_id(0);
    if (molecule >= molecules) return;
    int first = starts[molecule], last = starts[molecule + 1];
    whole[first] = 0;
    float4 weighted = (float4)(0, 0, 0, fractions[first].w);
    for (int i = first + 1; i < last; i++) {
        float3 bond = fractions[i].xyz - fractions[parents[i]].xyz;
        float3 place = whole[parents[i]].xyz + to_space(bond - rint(bond) * periodic.xyz, box);
        whole[i] = (float4)(place, 0);
        weighted += (float4)(place, 1) * fractions[i].w;
    }
    float spread = 0;
    for (int i = first; i < last; i++) {
        float3 d = whole[i].xyz - weighted.xyz / weighted.w;
        spread += fractions[i].w * dot(d, d);
    }
    float3 span = whole[ends[molecule].x].xyz - whole[ends[molecule].y].xyz;
    sizes[molecule] = (float2)(spread / weighted.w, dot(span, span));
}
