"""The step kernel and what drives it. It knows no physics: that arrives as `Piece`s."""
