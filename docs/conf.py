"""Sphinx builds the manual: `sphinx-build -W docs build/manual`."""

import click
from docutils import nodes
from sphinx.util.docutils import SphinxDirective

from fcmseg import __version__
from fcmseg.cli.main import main

project, release = "fcmseg", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
myst_heading_anchors = 3
autodoc_member_order, autodoc_typehints = "bysource", "description"
autodoc_typehints_description_target = "documented_params"
napoleon_use_ivar = True


class CommandHelp(SphinxDirective):
    """A section for each subcommand, with what its --help prints."""

    def run(self) -> list[nodes.Node]:
        top = click.Context(main, info_name="fcmseg", terminal_width=88, **main.context_settings)
        sections: list[nodes.Node] = []
        for name, command in main.commands.items():
            text = command.get_help(click.Context(command, top, name))
            title = nodes.title(text=f"fcmseg {name}")
            sections.append(
                nodes.section(
                    "", title, nodes.literal_block(text, text, language="text"), ids=[name]
                )
            )
        return sections


def setup(app) -> None:
    app.add_directive("command-help", CommandHelp)
