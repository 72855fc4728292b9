# What every service extends. It is not started by itself.
services:
  hardened:
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    logging:
      driver: local # Rotates, unlike the default.
