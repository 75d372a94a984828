# Data that is read anew at each use, and so needs no action. A unit that reaches such a file still takes its own.
apiVersion: mcagent.io/v1
kind: Policy
metadata:
  name: default
spec:
  followUnits: true
  rules:
  # Editors, shells and other tools of a terminal read these at each run.
  - name: terminal-tools
    paths:
    - /etc/gitconfig
    - /etc/gitattributes
    - /etc/vim
    - /etc/virc
    - /etc/vimrc.local
    - /etc/nanorc
    - /etc/emacs
    - /etc/xdg/nvim
    - /etc/screenrc
    - /etc/fish
    - /etc/zshrc
    - /etc/zshenv
    - /etc/zprofile
    - /etc/bash.bash_logout
    - /etc/bashrc.d
    - /etc/DIR_COLORS
    - /etc/htoprc
    - /etc/wgetrc
    - /etc/mail.rc
    - /etc/msmtprc
    - /etc/php/*/cli/**
    - /etc/containers/toolbox.conf
    - /etc/toolbox
    actions: [none]

  # Package managers and updaters read these at each run.
  - name: package-managers
    paths:
    - /etc/dpkg
    - /etc/needrestart
    - /usr/share/keyrings
    - /etc/yum
    - /etc/yum.conf
    - /etc/rpm
    - /etc/pki/entitlement
    - /etc/ostree/remotes.d
    - /etc/ostree/auth.json
    - /etc/containers/auth.json
    - /etc/pki/containers
    - /etc/flatpak/remotes.d
    - /etc/sysupdate.d
    - /etc/sysupdate.*.d/*
    - /etc/pip.conf
    - /etc/npmrc
    - /etc/gemrc
    actions: [none]

  # These are read by each run of a job or a command.
  - name: jobs
    paths:
    - /etc/anacrontab
    - /etc/cron.allow
    - /etc/cron.deny
    - /etc/at.allow
    - /etc/at.deny
    - /etc/aide
    - /etc/aide.conf
    - /etc/updatedb.conf
    - /etc/logwatch
    - /etc/borgmatic
    - /etc/borgmatic.d
    - /etc/ansible
    - /etc/letsencrypt/cli.ini
    - /etc/letsencrypt/renewal
    - /etc/letsencrypt/renewal-hooks
    - /etc/ufw/applications.d
    - /etc/default/useradd
    - /etc/adduser.conf
    - /etc/iproute2
    actions: [none]

  # logrotate reads these at each run. Its dry run also fails for a log that is not there yet, so only an error with a line number counts.
  - name: logrotate
    paths: [/etc/logrotate.d]
    validators: [[sh, -c, '! logrotate --debug "$0" 2>&1 | grep "^error: [^ ]*:[0-9]"', "{}"]]
    actions: [none]

  # These are read at each login or each request, or are watched.
  - name: logins
    paths:
    - /etc/ssh/sshrc
    - /etc/ssh/auth_principals
    - /etc/ssh/moduli
    - /etc/doas.conf
    - /etc/polkit-1/rules.d
    - /etc/polkit-1/localauthority
    - /etc/machine-info
    - /etc/ftpusers
    actions: [none]

  # The rest are kinds of file, not the files of a known program. So evidence of a reader overrules them.

  # A server opens a page or a boot file for each request. It keeps an application's code, keys and settings in memory.
  - name: served-files
    paths:
    - /var/www
    - /srv/www
    - /srv/http
    - /usr/share/nginx/html
    - /usr/share/caddy
    - /srv/ftp
    - /var/ftp
    - /srv/tftp
    - /var/lib/tftpboot
    except: ["/**/*.{py,wsgi,rb,ru,pl,lua,jar,war,conf,env,ini,toml,pem,crt,key}"]
    fallback: true
    actions: [none]

  # Only people read these.
  - name: documentation
    paths:
    - /usr/share/doc
    - /usr/share/man
    - /usr/local/share/doc
    - /usr/local/share/man
    - /usr/local/share/bash-completion
    - /**/{README,LICENSE,COPYING,NOTICE,CHANGELOG}{,.txt,.md,.rst}
    fallback: true
    actions: [none]

  # A program is read at each run. cloud-init runs its scripts at boot, and so do many hooks in /etc.
  - name: programs
    paths:
    - /opt/*/bin/*
    - /opt/scripts
    - /var/opt/bin
    - /var/opt/*/bin/*
    - /var/opt/scripts
    - /etc/scripts
    - /usr/local/lib/docker/cli-plugins
    - /usr/lib/nagios/plugins
    - /usr/lib64/nagios/plugins
    - /opt/**/*.sh
    - /srv/**/*.sh
    - /var/**/*.sh
    - /usr/local/**/*.sh
    except: [/var/lib/cloud]
    fallback: true
    actions: [none]
