"""The `wormtrail pacs` command, whose actions are subcommands."""

from argparse import ArgumentParser, Namespace

from wormtrail.app.cli.pacs import send, servers, studies

HAS_SUBCOMMANDS = True


def add_arguments(parser: ArgumentParser) -> None:
    subparsers = parser.add_subparsers(required=True, metavar="ACTION")
    for name, summary, add_action_arguments, run_action in (
        ("add", "add a server", servers.add_server_arguments, servers.run_add),
        ("remove", "remove a server and its stored secret", servers.add_name_argument, servers.run_remove),
        ("list", "list the servers and the retrieved studies' directory", None, servers.run_list),
        ("echo", "test the connection to a server", servers.add_server_option, servers.run_echo),
        ("query", "search a server for studies", studies.add_query_arguments, studies.run_query),
        ("retrieve", "retrieve studies, or resume", studies.add_retrieve_arguments, studies.run_retrieve),
        ("send", "send results to a server", send.add_send_arguments, send.run_send),
        ("clear", "delete the retrieved studies", studies.add_clear_arguments, studies.run_clear),
    ):
        description = f"{summary.capitalize()}."
        subparser = subparsers.add_parser(name, help=summary, description=description, allow_abbrev=False)
        subparser.set_defaults(run_action=run_action)
        if add_action_arguments:
            add_action_arguments(subparser)


def run_command(arguments: Namespace) -> int:
    exit_code: int = arguments.run_action(arguments)
    return exit_code
