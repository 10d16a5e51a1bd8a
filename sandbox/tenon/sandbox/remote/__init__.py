"""The sandbox as a process of its own, so that killing Tenon does not kill its AWS."""
