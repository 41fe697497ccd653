"""The library's shaders, as Jinja2 templates."""
