"""Source text to a syntax tree: tokens, the preprocessor and the parser."""
