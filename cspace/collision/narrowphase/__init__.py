"""Testing poses: GJK, BVH traversal, containment and penetration depth."""
