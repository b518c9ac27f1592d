from edgepipe.cli.main import main

main(prog_name="edgepipe")
