name: last_pull
