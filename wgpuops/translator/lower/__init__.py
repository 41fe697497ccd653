"""A syntax tree to the typed IR: names, types, templates, pointers and each language's rules."""
