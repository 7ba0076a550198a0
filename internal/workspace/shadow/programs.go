package shadow

import "strings"

// essentials are what a shell, its start-up files, git and a person at a prompt run all day. No package's scripts have
// these names. They need not be installed: some tools try a program and go on without it.
const essentials = `
	sh ash bash dash fish ksh zsh csh tcsh busybox env sudo su doas pkexec runuser passwd login
	git git-lfs git-shell git-upload-pack git-receive-pack git-upload-archive gh glab hg svn
	ssh ssh-add ssh-agent ssh-keygen scp sftp rsync curl wget gpg gpg2 gpg-agent
	[ basename cat chgrp chmod chown cmp comm cp cut date dd df diff dircolors dirname du echo expr false head hostname id
	install kill ln ls mkdir mktemp mv nice nohup nproc printenv printf pwd readlink realpath rm rmdir seq sha256sum sleep
	sort stat stty tail tee test timeout touch tr true tty uname uniq wc whoami xargs
	awk gawk sed grep egrep fgrep find patch tar gzip gunzip zcat unzip perl
	less lesspipe more pager man vi vim nvim nano emacs editor code tmux screen xdg-open
	ps top pgrep pkill mount umount ip getent locale ldd systemctl journalctl apt apt-get dpkg dnf yum pacman
	make cc c++ gcc g++ ld as docker podman kubectl direnv mise bwrap runc crun runsc`

// systemFolders are where the system's other programs lie.
var systemFolders = []string{"/usr/bin", "/bin", "/usr/sbin", "/sbin", "/usr/local/bin", "/usr/local/sbin"}

func isCordon(name string) bool { return name == "cordon" || strings.HasPrefix(name, "cordon-") }
