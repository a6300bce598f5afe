"""Map how a model represents its roles, watch a conversation drift, and cap the drift."""
