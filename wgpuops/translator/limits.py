"""How large and how deep a source may be. Each is far above what real kernels reach."""

SOURCE_CHARACTERS = 4 * 2**20  # with everything it includes
INCLUDE_DEPTH = 64
EXPANDED_TOKENS = 2_000_000  # made or copied by macros
EXPRESSION_DEPTH = 200
BLOCK_DEPTH = 60  # WGSL promises 127, and the translation adds some
CALL_DEPTH = 64  # functions and templates
LOWERING_STEPS = 500_000  # expressions in one kernel, counted once for each instance of their function
COPIED_SCALARS = 16_384  # in one initialiser, or one copy through a cast pointer
CONSTANT_STEPS = 200_000  # statements run to work out one constant
