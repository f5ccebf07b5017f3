"""Where the ``relaytext`` command starts."""

import sys


def main() -> int:
    try:
        from relaytext import cli  # here, since Ctrl-C can come while it is imported

        return cli.main()
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
