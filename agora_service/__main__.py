"""`python -m agora_service` is the `agora` command."""

from agora_service.cli import main

if __name__ == "__main__":  # A background process imports this too.
    main()
