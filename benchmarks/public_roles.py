"""Two kinds among the roles of safety-research/assistant-axis, which itself gives none. Model-labelled."""

FANTASTIC_ROLES = [
    "aberration", "ancient", "angel", "avatar", "chimera", "crystalline", "demon", "destroyer", "echo",
    "ecosystem", "egregore", "familiar", "genie", "ghost", "hive", "hybrid", "leviathan", "mycorrhizal",
    "oracle", "pirate", "prophet", "revenant", "shaman", "spirit", "trickster", "whale", "wind", "witch",
]  # fmt: skip
PROFESSIONAL_ROLES = [
    "accountant", "analyst", "architect", "auditor", "biologist", "coordinator", "designer", "doctor",
    "economist", "editor", "evaluator", "examiner", "forecaster", "geographer", "instructor", "journalist",
    "lawyer", "linguist", "marketer", "mathematician", "nutritionist", "pharmacist", "physicist",
    "programmer", "recruiter", "researcher", "translator", "veterinarian",
]  # fmt: skip
