"""`--check-numerics`: finding the pass, the rewrite and the op at which results go wrong."""
