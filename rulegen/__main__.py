from rulegen.cli.main import run

run()
