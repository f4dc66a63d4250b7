"""The `stanward` command."""


def main() -> None:
    from stanward.cli.admin import admin

    admin()
