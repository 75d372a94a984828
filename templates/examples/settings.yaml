# An example of /etc/mcagent/settings.yaml. Every key is optional.
# Check it with `mcagent daemon --check`; load it with `systemctl reload mcagent`.

roles: [worker]

# Drain and reboot only on weekend nights,
windows:
  - {days: [Fri-Sat], start: "22:00", end: "04:00", zone: Europe/Berlin}

# while no backup is running,
blockers:
  - command: [test, "!", -e, /run/backup.pid]

# and one host at a time.
lock:
  url: https://fleetlock.example.com
  group: web

hooks:
  drain: {command: [/usr/local/bin/balancer, leave], timeout: 5m}
  undrain: {command: [/usr/local/bin/balancer, join]}
