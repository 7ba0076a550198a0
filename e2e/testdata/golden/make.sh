#!/bin/sh
# Fills /srv/golden/home with one of each thing that cordon stores. See e2e/doc.go.
# shellcheck disable=SC2016 # the sandbox's shell expands them
set -eu
cd "$HOME"
busybox=/srv/golden/busybox
state=$HOME/.local/state/cordon

# kill_run SCRIPT FLAG... kills cordon once the script has run, before it can clean up.
kill_run() {
	script=$1
	shift
	mkfifo ../in ../out
	cordon run "$@" -c "echo; read -r _; $script; echo; read -r _" <../in >../out &
	exec 3>../in 4<../out
	read -r _ <&4
	kill -STOP $!
	echo >&3
	read -r _ <&4
	kill -KILL $!
	wait $! || true
	exec 3>&- 4<&-
	rm ../in ../out
}

mkdir -p .config/cordon/profiles .cache/pip trusted staged history interrupted quarantine session secrets filter \
	cache large homes
echo '{"env": {"set": {"FROM_SETTINGS": "settings"}}}' >.config/cordon/settings.json
echo '{"extends": "workspace-write", "env": {"set": {"FROM_PROFILE": "profile"}}}' >.config/cordon/profiles/mine.json

cd ~/trusted
mkdir ../granted
echo '{"filesystem": {"write": ["~/granted"]}}' >.cordon.json
cordon profile trust

cd ~/secrets
echo fake-user-secret | cordon secret set USER_KEY
echo fake-workspace-secret | cordon secret set -w . WORKSPACE_KEY
echo fake-home-secret | cordon secret set --home ada HOME_KEY

cd ~/homes
mkdir -p ../../root/etc/replaced
for name in kept edited removed replaced/old; do echo image >"../../root/etc/$name"; done
tar -C ../../root -c . | cordon image import - tiny
cordon --home ada --image tiny --read $busybox -- $busybox sh -ec '
	echo home >~/file; echo shared >$SHARED_PATH/file
	cd /etc; echo layer >>edited; rm -r removed replaced; mkdir replaced; echo layer >replaced/new'
cordon --image tiny --read $busybox -- $busybox true

cd ~/filter
echo '{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]}' >no-mkdir.json
cordon --seccomp ./no-mkdir.json -- true

for workspace in staged history; do
	cd ~/$workspace
	mkdir replaced
	for name in edited removed replaced/old; do echo old >$name; done
done
work='echo new >>edited; chmod 755 edited; rm -r removed replaced; mkdir replaced; echo new >replaced/new; ln -s edited link'
cd ~/staged
cordon --stage -c "$work"
cd ~/history
cordon --undoable --turn labelled -c "$work"
cordon --undoable --turn labelled -c 'echo second >second'
cordon --undoable -c 'echo last >last'

cd ~/quarantine
cordon -c 'echo quarantined >.envrc'

cd ~/session
cordon run --session dormant --idle 1s -p mine --stage -- true
while cordon session list | grep -q dormant; do sleep 1; done

# Submodules are remembered only for a large index, which is not kept here.
cd ~/large
git init -q --template=
seq 1000 | xargs printf '100644 1111111111111111111111111111111111111111\t%s\n' | git update-index --index-info
git update-index --add --cacheinfo 160000,1111111111111111111111111111111111111111,module
cordon -- true
rm -r .git

cd ~/interrupted
cordon --stage -c 'for name in a b c; do echo $name >$name; done'

# One workspace's caches are enough.
chmod -R u+rwX "$state/caches-v1"
rm -r "$state/caches-v1"
cd ~/cache
echo host | tee ~/.cache/pip/kept >~/.cache/pip/removed
cordon -c 'echo warm >~/.cache/pip/added; rm ~/.cache/pip/removed'

cd ~/killed
git init -q --template=
git commit -q --allow-empty -m first
kill_run 'echo planted >.bashrc; git switch -qc inside; touch added; git add added' --git commit

# The apply must not find the killed run, or it would clean up after it.
mv "$state/runs" ~/runs
cd ~/interrupted
strace -f -o /dev/null -e inject=renameat:signal=KILL -P b cordon apply || true
mv ~/runs "$state/runs"
