from epicurus.command.main import program

raise SystemExit(program())
