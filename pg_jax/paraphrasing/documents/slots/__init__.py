"""Intent data: reads the slots of a text, and marks them again in its paraphrases."""
