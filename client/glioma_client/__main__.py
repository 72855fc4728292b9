from glioma_client.cli import main

main()
