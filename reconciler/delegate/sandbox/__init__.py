"""Running a job's commands in the operating system's sandbox: bubblewrap on Linux, Seatbelt on macOS."""
