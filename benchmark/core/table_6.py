"""The rows of Table 6 in the Chroma-VAE paper, in its order, then the row that shows what a constant answer scores."""

TABLE_6 = (
    "invariant",
    "naive_class",
    "naive_vae_class",
    "naive_independent",
    "class_conditional",
    "jtt",
    "chroma_z1",
    "chroma_z2",
    "majority",
)
ALIASES = {"erm": "naive_class"}
"""The field's names for them. A user's method or row of that name comes first."""
