"""Read a tree as a sum of products, and write that as a person would."""
