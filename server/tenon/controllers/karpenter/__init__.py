"""What Tenon does beside Karpenter's core, which decides everything about its NodeClaims' nodes."""
