"""MkDocs hooks, which let the site share its pages with GitHub and its reference with ``help``."""

import ast
import os
import re
import textwrap
from importlib import import_module
from pathlib import Path

import griffe
from mkdocs.structure.files import File

import featwalk
from featwalk import _catalogue

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
MODULES = [import_module(f"featwalk.{name}") for name in featwalk._PUBLIC_MODULES]
PUBLIC_PATHS = {
    name: f"{module.__name__}.{name}" for module in [*MODULES, featwalk] for name in module.__all__
}
SHORT_NAMES = {
    "featwalk.objectives": _catalogue.OBJECTIVES,
    "featwalk.rankings": _catalogue.RANKINGS,
    "featwalk.searches": _catalogue.SEARCHES,
}
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
# The files outside docs/ that the site shows, and the page of each.
OUTSIDE_PAGES = {
    ROOT / "README.md": "index.md",
    ROOT / "CHANGELOG.md": "changelog.md",
    ROOT / "CONTRIBUTING.md": "contributing.md",
    **{script: f"example-{script.stem}.md" for script in EXAMPLES},
}
RELATIVE_LINK = re.compile(r"\[([^\[\]]*)\]\(([^)#:\s]+)(#[^)]*)?\)")


def on_config(config):
    sections = {title: pages for entry in config.nav for title, pages in entry.items()}
    sections["API"] += [{module.__name__: f"{module.__name__}.md"} for module in MODULES]
    sections["Examples"] += [OUTSIDE_PAGES[script] for script in EXAMPLES]


def on_files(files, config):
    for source, page in OUTSIDE_PAGES.items():
        text = example_page(source) if source in EXAMPLES else source.read_text("utf-8")
        files.append(File.generated(config, page, content=text))
    for script in EXAMPLES:
        for address, path in written_by(script).items():
            files.append(File.generated(config, address, content=path.read_bytes()))
    for module in MODULES:
        text = f"# {module.__name__}\n\n{module.__doc__}\n\n{reference(module)}"
        files.append(File.generated(config, f"{module.__name__}.md", content=text))


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri in map(OUTSIDE_PAGES.get, EXAMPLES):  # Its links are the site's already.
        return markdown
    folder = ROOT if page.file.generated_by else DOCS
    markdown = RELATIVE_LINK.sub(lambda link: site_link(folder, *link.groups("")), markdown)
    if page.file.src_uri == "api.md":
        return f"{markdown}\n{reference(featwalk)}"
    if page.file.src_uri == "examples.md":
        return f"{markdown}\n{gallery()}"
    return markdown.replace('<img src="docs/', '<img src="')


def site_link(folder, text, path, anchor):
    """Turn a link between the repository's files into one between the site's pages."""
    target = (folder / path).resolve()
    if target.exists() and target not in OUTSIDE_PAGES and not target.is_relative_to(DOCS):
        return f"{text} (`{target.relative_to(ROOT)}`)"  # The site has no page for it.
    return f"[{text}]({OUTSIDE_PAGES.get(target, os.path.relpath(target, DOCS))}{anchor})"


def written_by(script):
    """The files that ``make examples`` left for this script, by their address on the site."""
    paths = sorted((ROOT / "build" / "examples" / script.stem).glob("*.*"))
    return {f"examples/{script.stem}/{path.name}": path for path in paths}


def parts_of(script):
    """The title, the command and the paragraphs of an example's docstring, and then its code."""
    source = script.read_text("utf-8")
    docstring = ast.parse(source).body[0]
    title, command, *paragraphs = docstring.value.value.strip().split("\n\n")
    code = "\n".join(source.splitlines()[docstring.end_lineno :]).strip()
    return title.rstrip("."), textwrap.dedent(command), paragraphs, code


def example_page(script):
    title, command, paragraphs, code = parts_of(script)
    printed, pictures, links = [], [], []
    for address, path in written_by(script).items():
        if path.name == "output.txt":
            printed = ["## Output", f"```{{.text .output}}\n{path.read_text('utf-8').strip()}\n```"]
        elif path.suffix == ".png":
            pictures.append(f"![{path.name}]({address}){{.output title='{path.name}'}}")
        else:
            links.append(f"[`{path.name}`]({address})")
    files = [f"It also wrote {' and '.join(links)}."] if links else []
    blocks = [f"# {title}", *paragraphs, f"```sh\n{command}\n```", *printed, *files, *pictures]
    return "\n\n".join([*blocks, "## Code", f"```python\n{code}\n```"])


def gallery():
    """A card for each example, with its first paragraph and its first picture."""
    cards = []
    for script in EXAMPLES:
        title, _, paragraphs, _ = parts_of(script)
        page = OUTSIDE_PAGES[script]
        pictures = [f"[![]({each})]({page})" for each in written_by(script) if each.endswith("png")]
        body = "\n\n".join([*pictures[:1], paragraphs[0]])
        cards.append(f"-   **[{title}]({page})**\n\n{textwrap.indent(body, '    ')}")
    return "\n\n".join(['<div class="grid cards" markdown>', *cards, "</div>"])


def reference(module):
    """A table of the module's public names, and then the docstring of each."""
    short_names = {name: short for short, name in SHORT_NAMES.get(module.__name__, {}).items()}
    rows = ["| name | what it is |", "| --- | --- |"]
    entries = []
    for name in module.__all__:
        path, docstring = PUBLIC_PATHS[name], getattr(module, name).__doc__
        short = f' or `"{short_names[name]}"`' if name in short_names else ""
        rows.append(f"| [`{name}`][{path}]{short} | {docstring.splitlines()[0]} |")
        if path != f"{module.__name__}.{name}":  # It is described in the other module that has it.
            continue
        # Users are handed a result and never construct one, so its signature is left out.
        is_result = "Attributes\n" in docstring and "Parameters\n" not in docstring
        entries.append(f"::: {path}\n    options: {{merge_init_into_class: {not is_result}}}")
    return "\n\n".join(["\n".join(rows), *entries])


class NumpydocAsMarkdown(griffe.Extension):
    """Convert what griffe leaves as it is: names in single backticks, See Also and References."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            text = re.sub(r"(?ms)^See Also\n-+\n.*?(?=\n\n\S|\Z)", _as_list, obj.docstring.value)
            text = re.sub(r"(?m)^\.\. \[(\w+)\] ", r"- \\[\1\\] ", text)
            obj.docstring.value = re.sub(r"(?<!`)`([\w.]+)`(?!`)", _as_link, text)


def _as_list(see_also):
    def item(names):
        return "- " + ", ".join(f"`{name}`" for name in names[1].split(", "))

    return re.sub(r"(?m)^([\w.]+(?:, [\w.]+)*)(?: (?=:)|$)", item, see_also[0])


def _as_link(quoted):
    path = PUBLIC_PATHS.get(quoted[1].rpartition(".")[2])
    return f"[{quoted[0]}][{path}]" if path and path.endswith(quoted[1]) else quoted[0]


class TrueSignatures(griffe.Extension):
    """Correct the two kinds of constructor that griffe misreads."""

    def on_attribute_instance(self, *, attr, **_):
        """A bare ``ClassVar`` is no parameter of a dataclass."""
        if str(attr.annotation) == "ClassVar":
            attr.labels.discard("instance-attribute")

    def on_class_members(self, *, cls, **_):
        """A named tuple's fields are its parameters."""
        if "NamedTuple" in map(str, cls.bases):
            fields = [
                griffe.Parameter(name, annotation=field.annotation, default=field.value)
                for name, field in cls.attributes.items()
                if "property" not in field.labels
            ]
            parameters = griffe.Parameters(griffe.Parameter("self"), *fields)
            cls.set_member("__init__", griffe.Function("__init__", parameters=parameters))
