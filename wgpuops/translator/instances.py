"""The instances of kernels that are templates, in a language whose host code names them."""

import sys
from collections.abc import Sequence
from itertools import pairwise

from wgpuops.translator import dialects
from wgpuops.translator.errors import TranslationError
from wgpuops.translator.front import kernel_names, syntax
from wgpuops.translator.front.declarations import host_name
from wgpuops.translator.front.parser import Parser
from wgpuops.translator.front.preprocess import Macro, Preprocessor
from wgpuops.translator.front.tokens import Token, numbered, spelled
from wgpuops.translator.lower.scopes import Declared, Scope
from wgpuops.translator.sources import Source

_KEYWORDS = frozenset(("true", "false", "const", "sizeof", *dialects.INTEGER_WORDS))
# A caller's name for an instance sees all that the file declares.
_AFTER_ALL = sys.maxsize // 2


class Templates:
    def __init__(self, found: Sequence[Declared], scope: Scope, names: syntax.Names, macros: dict[str, Macro]) -> None:
        self._scope, self._names, self._macros = scope, names, macros
        self.named = {
            host_name(each.declaration.attributes) or each.declaration.name: each
            for each in found
            if _is_kernel_template(each.declaration)
        }

    def list_among(self, kernels: dict[str, Declared], tokens: Sequence[Token]) -> None:
        """Adds the instances that the file spells out, or else the template, as an error that says what to do."""
        for name, each in self.named.items():
            kernel, parameters = each.declaration, each.declaration.template or []
            needed = sum(x.default is None and not x.is_pack for x in parameters)
            spellings = [spelled(x) for x in kernel_names.launched(tokens, kernel.name) if _are_global(x, each.scope)]
            for arguments in [*spellings, "<>"] if parameters else ():
                if found := self.instance(name + arguments, needed):
                    kernels.setdefault(found.declaration.name, found)
            if not any(listed.startswith((f"{name}<", f"{name}(")) for listed in kernels):
                example = f"{name}<{', '.join(x.name.replace('#', 'unnamed') for x in parameters)}>"
                error = kernel.at.error(f"'{name}' is a template; ask for an instance by name, as {example}")
                broken = kernel if isinstance(kernel, syntax.Broken) else syntax.Broken(kernel.at, name, error)
                kernels.setdefault(name, Declared(broken, each.scope))

    def instance(self, text: str, least_arguments: int = 0) -> Declared | None:
        """None unless the text is a template's name with arguments."""
        if not self.named or "<" not in text:
            return None
        preprocessor, source = Preprocessor(macros=self._macros), Source("<name>", "name", None, " ".join(text.split()))
        try:
            preprocessor.read(source)
            tokens = numbered(preprocessor.tokens, source, _AFTER_ALL)
            parser = Parser(tokens, self._scope.dialect, self._names)
            function = parser.name()
            parser.expect("")
        except TranslationError:
            return None
        name = spelled(tokens[:-1])
        if name.partition("<")[0] not in self.named or len(function.arguments or ()) < least_arguments:
            return None
        void = syntax.NamedType(function.at, syntax.Name(function.at, "void"))
        return Declared(syntax.Instance(function.at, name, function, void), self._scope)


def _is_kernel_template(declaration: syntax.Declaration) -> bool:
    is_defined = getattr(declaration, "parse_body", None) and declaration.template
    return "kernel" in declaration.qualifiers and bool(is_defined or "template" in declaration.qualifiers)


def _are_global(arguments: Sequence[Token], scope: Scope) -> bool:
    """Any other name is a parameter of the host's own template, or one of its variables."""
    words = [token.text for before, token in pairwise(arguments) if token.kind == "name" and before.text != "::"]
    return all(word in _KEYWORDS or word in scope.dialect.types or scope.find(word) for word in words)
