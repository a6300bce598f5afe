"""How much persona a reply shows, and whether it still answers."""
