from streamer.cli import main

main(prog_name="streamer")
