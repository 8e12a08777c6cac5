"""Frozen networks that others have trained: from the Hugging Face hub, or the user's own."""
