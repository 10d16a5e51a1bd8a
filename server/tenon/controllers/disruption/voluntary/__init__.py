"""Takes nodes away as their NodePool says, in steps that launch first, and can be called off."""
