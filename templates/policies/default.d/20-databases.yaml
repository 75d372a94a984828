# Databases, caches and brokers.
apiVersion: mcagent.io/v1
kind: Policy
metadata:
  name: default
spec:
  followUnits: true
  rules:
  # A reload passes over the settings that need a start, and over a bad pg_hba.conf. So those restart.
  - name: postgresql
    paths:
    - /etc/postgresql/*/*/{postgresql,pg_hba,pg_ident}.conf
    - /etc/postgresql/*/*/conf.d/*.conf
    - /var/lib/pgsql/{,*/}data/{postgresql,pg_hba,pg_ident}.conf
    - /var/lib/pgsql/{,*/}data/conf.d/*.conf
    ifInstalled: [postgresql.service, postgresql@.service, postgresql-*.service]
    actions: [derive: postgresql]

  # The rest read their settings, or some of them, only when they start.
  - name: pgbouncer
    paths: [/etc/pgbouncer]
    ifInstalled: true
    actions: [try-restart: pgbouncer.service]

  # Only MySQL 8 has a validator, under a name that MariaDB shares, so none is run.
  - name: mysql
    paths: [/etc/mysql, /etc/my.cnf, /etc/my.cnf.d]
    ifInstalled: true
    actions: [try-restart: [mariadb.service, mysql.service, mysqld.service]]

  # Another file in these directories belongs to an instance, whose unit names it. A restart that would lose the keys is refused.
  - name: redis
    paths: [/etc/redis/redis.conf, /etc/redis/conf.d, /etc/redis/*.acl, /etc/redis.conf]
    ifInstalled: true
    actions: [derive: redis, try-restart: [redis-server.service, redis.service]]
  - name: valkey
    paths: [/etc/valkey/valkey.conf, /etc/valkey/conf.d, /etc/valkey/*.acl]
    ifInstalled: true
    actions: [derive: redis, try-restart: [valkey-server.service, valkey.service]]
  - name: memcached
    paths: [/etc/memcached.conf, /etc/sysconfig/memcached]
    ifInstalled: true
    actions: [try-restart: memcached.service]
  - name: mongodb
    paths: [/etc/mongod.conf]
    ifInstalled: true
    actions: [try-restart: mongod.service]
  - name: rabbitmq
    paths: [/etc/rabbitmq]
    ifInstalled: true
    actions: [try-restart: rabbitmq-server.service]
  - name: mosquitto
    paths: [/etc/mosquitto]
    ifInstalled: true
    actions: [try-restart: mosquitto.service]
  - name: etcd
    paths: [/etc/etcd/*.conf, "/etc/etcd/*.{yml,yaml,env}", /etc/default/etcd]
    ifInstalled: true
    actions: [try-restart: [etcd.service, etcd-member.service]]
