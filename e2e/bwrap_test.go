//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// bwrapPrelude gives each case $R, a read-only root; $B, a bare one with /usr; and functions that await and start a
// sandbox.
const bwrapPrelude = `exec 2>&1; R='--ro-bind / /' B='--ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64'
for fd in /proc/$$/fd/*; do fd=${fd##*/}; ((fd < 3 || fd == 255)) || exec {fd}>&-; done
rm -rf case; mkdir case; cd case; mkdir one two upper work; echo data >data; echo 1 >one/f; echo 2 >two/f; : >empty; ln -s one link; ln -s no dangling
mkfifo in out; W=$PWD
hold() { bwrap $R --unshare-user --info-fd 7 "$@" sh -c 'echo >&8; read x <&9' 7>info 8>out 9<>in & read x <out; pid=$(sed -n 's/.*child-pid": \([0-9]*\).*/\1/p' info); }
release() { echo >in; wait; }
ended() { while [ -e /proc/$1 ] && ! grep -qs '^State:.Z' /proc/$1/status; do sleep 0.01; done; }
`

// bwrapCase is a script, and a part of what it must print.
type bwrapCase struct{ script, shows string }

// runBoth requires the same output and status of bubblewrap and of cordon-bwrap. One shell runs
// all the cases, and a marker ends each.
func (w *world) runBoth(cases []bwrapCase) {
	w.t.Helper()
	judge, ours := w.bubblewraps()
	w.write("allow.bpf", allowOnly())
	script := ""
	for _, c := range cases {
		script += "(\n" + c.script + "\n) </dev/null; echo \"[$?]@@\"\n"
	}
	var outputs [2][]string
	for i, bwrap := range []string{judge, ours} {
		w.write("cases.sh", bwrapPrelude+script)
		// Into a file, since a pipe would stay open for as long as a reaper lives.
		w.exec("--default-signal", "PATH="+strings.TrimSuffix(bwrap, "/bwrap")+":"+bin+":/usr/bin:/usr/sbin",
			"bash", "-c", "bash cases.sh >output").exits(0)
		outputs[i] = strings.Split(withoutInternalDetail(w.read("output")), "@@\n")
	}
	for i, c := range cases {
		if want, got := outputs[0][i], outputs[1][i]; got != want || !strings.Contains(got, c.shows) {
			w.t.Errorf("%s\nwant %q in both\nbubblewrap:\n%s\ncordon-bwrap:\n%s", c.script, c.shows, want, got)
		}
	}
}

var bwrapOptionCases = []bwrapCase{
	{`bwrap --version`, "bubblewrap 0.12.0\n[0]"},
	{
		`bwrap --help >help; head -1 help; grep -oE '^ +--[a-z0-9-]+( [A-Z]+\b)?' help | cut -d' ' -f5 | xargs`,
		"usage: bwrap [OPTIONS...]",
	},
	{`bwrap -- 2>help; echo $?; head -1 help`, "1\nusage: "},
	{
		`printf -- '--setenv\0A\0a b\0--dir\0/x\0dropped\0--bogus\0' >args; bwrap $B --proc /proc --args 3 --args 4 --setenv B 2 sh -c 'echo $A $B /x*; ls /proc/$$/fd' 3<args 4<empty`, "a b 2 /x\n0\n1\n2\n[0]",
	},
	{`bwrap $R --argv0 other sh -c 'echo $0'`, "other"},
	{
		`bwrap $R --level-prefix --chdir / --chdir /no true`,
		"<4>bwrap: Only the last --chdir option will take effect\n<3>bwrap: Can't chdir",
	},
	{`for o in --unshare-{all,user,user-try,ipc,pid,net,uts,cgroup,cgroup-try} '--unshare-all --share-net' '--share-net --unshare-net'; do echo $o: $(
		bwrap $R $o sh -c 'readlink /proc/self/ns/*' | grep -vFf <(readlink /proc/self/ns/*) | cut -d: -f1); done`, "--unshare-all: cgroup ipc mnt net pid pid user uts"},
	{`bwrap $R --unshare-net ip -brief -4 address`, "127.0.0.1/8"},
	{`bwrap $R --unshare-user --uid 5 --gid 6 --unshare-uts --hostname box sh -c 'id -u; id -g; hostname'`, "5\n6\nbox"},
	{
		`for o in '' --disable-userns; do bwrap --dev-bind / / --unshare-user --uid 5 $o unshare -U true; echo $?; done`,
		"0\nunshare: unshare failed: No space left on device\n1",
	},
	{
		`bwrap $R --unshare-user --disable-userns --assert-userns-disabled echo ran; bwrap $R --assert-userns-disabled true`, "ran\nbwrap: creation of new user namespaces was not disabled",
	},
	{
		`bwrap $R pwd -P | grep -c case; bwrap $B --dir /h --setenv HOME /h pwd; bwrap $B printenv PWD; bwrap $B --chdir usr printenv PWD`, "1\n/h\n/\nusr\n",
	},
	{`cd link; for o in '' --clearenv; do bwrap $R $o /usr/bin/printenv PWD | sed 's|.*/||'; done`, "link\none\n"},
	{
		`bwrap $B --setenv A 1 --clearenv --setenv PWD x --setenv B 1 --setenv C 2 --setenv B 3 --setenv D '' --unsetenv C env`, "PWD=/\nB=3\nD=\n[0]",
	},
	{
		`for o in --bind --bind-try --dev-bind --dev-bind-try --ro-bind --ro-bind-try; do bwrap $B $o link /a $o /dev/zero /z sh -c 'cat /a/f; touch /a/g; head -c1 /z | wc -c'; done`, "Read-only file system",
	},
	// Sources that share a folder: a directory, a link, a file, a link to nothing, and nothing.
	{
		`bwrap $B --bind $W/two /a --bind $W/link /b --bind $W/data /c --bind-try $W/dangling /d --bind-try $W/no /e sh -c 'cat /a/f /b/f /c; ls /'`, "2\n1\ndata\na\nb\nc\nlib\n",
	},
	{`bwrap $B --bind-try no /a --ro-bind-try no /b --dev-bind-try dangling /c ls /`, "lib\nlib64\nusr\n"},
	{
		`bwrap $B --proc /proc --bind-fd 3 /a --ro-bind-fd 4 /b sh -c 'touch /a/g /b; cat /b; ls /proc/$$/fd' 3<two 4<data; ls two`, "data\n0\n1\n2\nf\ng",
	},
	{`bwrap $B --bind /proc/self/fd/3 /a cat /a/f 3<one`, "1\n[0]"},
	{`bwrap $B --tmpfs /a --tmpfs /a/b --remount-ro /a touch /a/f /a/b/f`, "'/a/f': Read-only file system\n[1]"},
	{
		`bwrap $B --overlay-src one --overlay upper work /a sh -c 'echo 3 >>/a/f'; cat upper/f one/f; chmod -R u+rwx work`, "1\n3\n1\n",
	},
	{
		`bwrap $B --overlay-src two --overlay-src one --tmp-overlay /a sh -c 'echo 3 >>/a/f; cat /a/f'; cat one/f`, "1\n3\n1\n",
	},
	{
		`mkdir 'a,b:c\'; bwrap $B --overlay-src one --overlay-src two --overlay-src 'a,b:c\' --ro-overlay /a sh -c 'cat /a/f; touch /a/g'`, "2\ntouch: cannot touch '/a/g': Read-only",
	},
	{
		`bwrap $B --unshare-pid --proc /proc --proc /again sh -c 'echo /proc/[0-9]* /again/[0-9]* $PPID'`,
		"/proc/1 /proc/2 /again/1 /again/2 1",
	},
	{`bwrap $B --unshare-pid --as-pid-1 sh -c 'echo $$'`, "1\n"},
	{
		`bwrap $B --dev /x/dev sh -c 'stat -c %a /x; cd /x/dev; echo *; stat -c "%N %a %t:%T" *'`,
		"core fd full null ptmx pts random shm stderr stdin stdout tty urandom zero",
	},
	{
		`bwrap $B --perms 1770 --size 8192 --tmpfs /a/b --tmpfs /c sh -c 'stat -c %a /a /a/b /c; head -c 9000 /usr/bin/bash >/a/b/f'`, "750\n1770\n755\nhead: ",
	},
	{`bwrap $B --unshare-ipc --mqueue /q stat -fc %T /q`, "mqueue"},
	{
		`bwrap $B --perms 0700 --dir /a --dir /a --dir /b --chmod 0711 /b --symlink a /l --symlink a /l --dir /l/c stat -c %a /a /b /a/c`, "700\n711\n755",
	},
	{
		`echo piped | bwrap $B --proc /proc --file 3 /f --bind-data 4 /g --ro-bind-data 5 /h sh -c 'stat -c %a /f /g /h; cat /f /h; echo >/g; echo >/h; ls /proc/$$/fd' 3<data 4<data 5<&0`, "666\n600\n600\ndata\npiped\nsh: 1: cannot create /h: Read-only file system\n0\n1\n2\n",
	},
	{`head -c 3000000 /dev/zero | bwrap $B --ro-bind-data 3 /f wc -c /f 3<&0`, "3000000"},
	{`bwrap $R --seccomp 3 grep Seccomp: /proc/self/status 3<../allow.bpf`, "Seccomp:\t2"},
	{
		`bwrap $R --unshare-pid --proc /proc --add-seccomp-fd 3 --add-seccomp-fd 4 grep -h Seccomp_f /proc/self/status 3<../allow.bpf 4<../allow.bpf`, "filters:\t2",
	},
	{`for o in '' --new-session; do bwrap $R $o sh -c 'set -- $(cat /proc/$$/stat); echo $(($1 == $6))'; done`, "0\n1\n"},
	{
		`bwrap $R --unshare-user --cap-drop ALL --cap-add CAP_KILL --cap-add cap_chown --cap-add 13 --cap-drop CAP_NET_RAW grep Cap /proc/self/status`, "CapAmb:\t0000000000000021",
	},
	{
		`for o in '' '--cap-drop ALL' '--unshare-user --cap-add ALL' '--unshare-user --uid 0'; do bwrap $R $o grep -e Cap -e NoNew /proc/self/status; done`, "NoNewPrivs:\t1",
	},
	{
		`bwrap $R --unshare-user --unshare-pid --proc /proc --disable-userns --lock-file /usr sh -c 'until grep -q ^State:.S /proc/1/status; do :; done; readlink /proc/1/fd/* | grep -c ^/proc'`, "0\n",
	},
	{`bwrap $R --not-a-security-boundary echo ran`, "ran\n[0]"},
	{`bwrap $R --exec-label x true; bwrap $R --file-label x true`, "labeling not supported on this system\n[1]"},
	// No link leads out of the new root, and the old one is gone.
	{
		`mkdir outside; bwrap $B --bind . $W --tmpfs $W/outside --symlink ../../../../../../../../$W/outside /l --dir /l/made ls $W/outside; ls outside`, "made\n[0]",
	},
	{`bwrap --tmpfs / --tmpfs /a/.. $B --ro-bind / /host ls /.. /host/usr/../etc/passwd`, "/..:\nhost\nlib\nlib64\nusr\n"},
	// The command is found as execvp finds it, and its end is told as a shell tells it.
	{
		`echo 'echo $0 $1' >one/s; cp one/s two/s; chmod +x two/s; for p in one:two one :; do bwrap $R --setenv PATH $p s a; done`, "two/s a\nbwrap: execvp s: Permission denied\nbwrap: execvp s: No such",
	},
	{
		`for o in '' --unshare-pid; do bwrap $R $o sh -c 'exit 42'; echo $?; bwrap $R $o sh -c 'kill -TERM $$'; echo $?; done`, "42\n143\n42\n143",
	},
	// What the caller has set reaches the command.
	{
		`ulimit -Sn 300; umask 027; trap '' HUP INT; bwrap $R --unshare-pid sh -c 'ulimit -Sn; umask; grep SigIgn /proc/self/status'`, "300\n0027\nSigIgn:\t0000000000000003",
	},
	{
		`env --block-signal=USR1,CHLD --ignore-signal=CHLD bwrap $R grep -e SigBlk -e SigIgn /proc/self/status`,
		"SigBlk:\t0000000000000200",
	},
	{
		`bwrap $R --unshare-pid --proc /proc sh -c 'ls /proc/$$/fd; cat <&7' 3<data 7<data 200<data`,
		"0\n1\n2\n200\n3\n7\ndata",
	},
	// A non-blocking stream makes the Go runtime open descriptors of its own.
	{`nonblocking() { python3 -c 'import os, sys; os.dup2(os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)[0], 0); os.execvp("bwrap", sys.argv[1:])' bwrap "$@"; }
		nonblocking $R sh -c 'sleep 0.2; ls /proc/$$/fd'; nonblocking $R --args 4 true`, "0\n1\n2\nbwrap: Can't read --args data: Bad file descriptor"},
	{`ulimit -v 800000; bwrap $R --unshare-all sh -c 'ulimit -v'`, "800000"},
	{`bwrap --dev-bind / / --unshare-pid --proc /proc /proc/self/exe --version`, "bubblewrap 0.12.0"},
	{`bwrap --dev-bind / / /proc/self/exe $B --unshare-all --proc /proc echo nested`, "nested\n[0]"},
}

var bwrapProtocolCases = []bwrapCase{
	{
		`bwrap $R --unshare-all --info-fd 3 true 3>info; sed 's/[0-9]\+/N/' info`,
		"{\n    \"child-pid\": N,\n    \"cgroup-namespace\": N,",
	},
	{
		`hold --unshare-all; for n in cgroup ipc mnt net pid uts; do grep -c "$n-namespace\": $(stat -Lc %i /proc/$pid/ns/$n)" info; done; grep -c 'NSpid.*[[:space:]]1$' /proc/$pid/status; release`, "1\n1\n1\n1\n1\n1\n1\n[0]",
	},
	{`echo 'exit 3' >three; echo 'kill -9 $$' >killed; for c in 'sh three' nosuch '--chdir /no true' '--unshare-pid nosuch' '--unshare-pid sh killed'; do
		bwrap $R --json-status-fd 3 $c 3>status; sed '1s/[0-9]\+/N/g' status; done`, "{ \"child-pid\": N, \"mnt-namespace\": N }\n{ \"exit-code\": 3 }\n"},
	// The end of --info-fd comes while the command is held back.
	{
		`bwrap $R --info-fd 3 --block-fd 4 echo ran 3>out 4<>in & grep -c child-pid out; echo held; release`,
		"1\nheld\nran\n",
	},
	{`bwrap $R --unshare-user --info-fd 3 --userns-block-fd 4 sh -c 'id -u; ls /proc/$$/fd' 3>out 4<>in & pid=$(sed -n 's/.*child-pid": \([0-9]*\).*/\1/p' out)
		wc -c </proc/$pid/uid_map; echo deny >/proc/$pid/setgroups; echo 77 $(id -u) 1 >/proc/$pid/uid_map; echo 77 $(id -g) 1 >/proc/$pid/gid_map; release`, "0\n77\n"},
	// bwrap returns with the command. The reaper stays, with its lock and --sync-fd, until the last process ends.
	{`locked() { python3 -c 'import fcntl; fcntl.lockf(open("data", "a"), fcntl.LOCK_EX | fcntl.LOCK_NB)' 2>/dev/null && echo free || echo locked; }
		mkfifo sync; cat sync & exec 9<>in; bwrap $R --dev /dev --unshare-pid --lock-file $W/data --lock-file $W/data --sync-fd 3 sh -c 'read x <&9 & ls /proc/self/fd' 3>sync
		until [ $(locked) = locked ]; do :; done; kill -0 $! && echo open; release; until [ $(locked) = free ]; do :; done; echo free`, "0\n1\n2\n3\n9\nopen\nfree"},
	{
		`bwrap $R --unshare-pid --as-pid-1 --sync-fd 5 ls /proc/self/fd 5<data; bwrap $R --sync-fd 5 sh -c 'ls /proc/$$/fd; cat /proc/$PPID/comm' 5<data`, "5\n0\n1\n2\nbwrap",
	},
	{
		`for o in '' --unshare-pid '--unshare-pid --as-pid-1'; do hold --die-with-parent $o; until grep -q '^State:.S' /proc/$pid/status; do :; done; kill -9 $!; wait 2>/dev/null; ended $pid; echo gone; done 2>/dev/null`, "gone\ngone\ngone",
	},
	{`(hold --die-with-parent; echo $pid >pid); ended $(cat pid); echo gone`, "gone"},
	// With no such option, a signal ends bwrap and is not passed on.
	{
		`exec 2>/dev/null; for s in TERM USR1; do hold; kill -$s $!; wait $!; echo $?; kill -0 $pid && echo lives; echo >in; ended $pid; done`, "143\nlives\n138\nlives",
	},
	{
		`hold --unshare-pid --uid 5 --gid 5; bwrap $R --userns 3 --uid 5 --gid 5 sh -c 'id -u; ls /proc/$$/fd' 3</proc/$pid/ns/user; bwrap $R --userns 3 --uid 6 true 3</proc/$pid/ns/user; release`, "5\n0\n1\n2\n3\nbwrap: unable to switch to uid 6: Invalid argument",
	},
	{`hold --unshare-pid; for o in '' --unshare-pid; do bwrap $R --userns 3 --pidns 4 $o --proc /proc --info-fd 5 sh -c 'echo $PPID; [ -e /proc/3 -o $$ -gt 2 ]; echo $?; exit 7' 3</proc/$pid/ns/user 4</proc/$pid/ns/pid 5>info2
		echo $?; grep -c -e 'child-pid": [0-9][0-9]' -e pid-name info2; done; release`, "0\n0\n7\n1\n1\n1\n7\n2\n"},
	// As flatpak starts a sandbox beside another, which has two user namespaces.
	{`hold --unshare-pid --dev /dev --uid 5; python3 -c 'import fcntl, os, sys; fd = fcntl.ioctl(4, 0xb702); os.set_inheritable(fd, True); os.execvp("bwrap", ["bwrap", "--userns", str(fd)] + sys.argv[1:])' \
		$R --userns2 4 --pidns 5 --dev /dev --proc /proc sh -c 'id -u; grep CapBnd /proc/self/status' 4</proc/$pid/ns/user 5</proc/$pid/ns/pid; release`, "5\nCapBnd:\t"},
}

// bwrapErrorCases are command lines, without "bwrap", and the start of the message.
var bwrapErrorCases = []bwrapCase{
	{`--bogus true`, "Unknown option --bogus"},
	{`--bind=a true`, "Unknown option"},
	{`--chdir`, "--chdir takes one argument"},
	{`--dir`, "--dir takes an argument"},
	{`--bind a`, "--bind takes two arguments"},
	{`--overlay a b`, "--overlay takes three arguments"},
	{`$R true $(seq 9000)`, "Exceeded maximum number of arguments 9000"},
	{`--args x true`, "Invalid fd: x"},
	{`--file -1 a true`, "Invalid fd: -1"},
	{`--args 99 true`, "Can't read --args data: Bad file descriptor"},
	{`--args 3 true 3< <(printf -- '--args\0000\0')`, "--args not supported in arguments file"},
	{`--args 3 b true 3< <(printf -- '--setenv\0A\0')`, "--setenv takes two arguments"},
	{`--argv0 a --argv0 b true`, "--argv0 used multiple times"},
	{
		`--uid 1 --uid 2 --hostname a --hostname b --info-fd 1 --info-fd 1 --seccomp 0 --seccomp 0 --gid x true`,
		"Only the last --uid option",
	},
	{`--uid 3000000000 true`, "Invalid uid: 3000000000"},
	{`--perms 8 true`, "--perms takes an octal argument <= 07777"},
	{`--chmod 17777 a true`, "--chmod takes an octal argument"},
	{`--perms 1 --perms 1 true`, "--perms given twice"},
	{`--perms 1 --symlink a b true`, "--perms must be followed by"},
	{`--size 1 --size 1 true`, "--size given twice"},
	{`--size 1k true`, "--size takes a non-zero number"},
	{`--size 9223372036854775808 true`, "--size (for tmpfs) is limited"},
	{`--size 1 --perms 1 --dir a true`, "--size must be followed by --tmpfs"},
	{`--overlay-src one true`, "--overlay-src must be followed by"},
	{`--overlay-src one --dir a true`, "--overlay-src must be followed by"},
	{`--overlay-src one --ro-overlay a true`, "--ro-overlay requires at least two"},
	{`--tmp-overlay a true`, "--tmp-overlay requires at least one"},
	{`--overlay-src one --overlay upper no /a true`, "Can't find source path no"},
	{`--overlay-src one --overlay-src . --ro-overlay /a true`, "Can't make overlay mount on"},
	{`--cap-add chown true`, "unknown cap: chown"},
	{`--setenv A=b c true`, "setenv failed"},
	{`--unsetenv '' true`, "unsetenv failed"},
	{`--debug-opt=x true`, "Unknown --debug-opt value: x"},
	{`--userns 0 --unshare-user true`, "--userns is not compatible with --unshare-user"},
	{`--userns 0 --unshare-all true`, "--userns is not compatible with --unshare-user-try"},
	{`--userns 0 true`, "Joining the specified user namespace failed"},
	{`--userns 99 true`, "Joining specified user namespace failed: Bad file descriptor"},
	{`--seccomp 0 --add-seccomp-fd 0 true`, "--add-seccomp-fd cannot be combined with --seccomp"},
	{`--add-seccomp-fd 0 --seccomp 0 true`, "--seccomp cannot be combined with --add-seccomp-fd"},
	{`--as-pid-1 true`, "Specifying --as-pid-1 requires --unshare-pid"},
	{`--as-pid-1 --unshare-pid --lock-file a true`, "Specifying --as-pid-1 and --lock-file"},
	{`--hostname a true`, "Specifying --hostname requires --unshare-uts"},
	{`--disable-userns --unshare-all true`, "--disable-userns requires --unshare-user"},
	{`--disable-userns --unshare-user --userns-block-fd 0 --info-fd 1 true`, "--disable-userns is not compatible"},
	{`--userns-block-fd 0 true`, "--userns-block-fd requires --unshare-user"},
	{`--userns-block-fd 0 --unshare-user true`, "--userns-block-fd requires --info-fd"},
	{`--unshare-uts --hostname $(printf %070d 0) true`, "Can't set hostname to"},
	{`--bind dangling /a true`, "Can't find source path dangling: No such file or directory"},
	{`--bind-try data/x /a true`, "Can't find source path data/x: Not a directory"},
	{`--bind-fd 99 /a true`, "Can't find source path /proc/self/fd/99"},
	{`--bind-fd 3 /a true 3< <(:)`, "Can't find source path /proc/self/fd/3"},
	{`$R --bind one /no true`, "Can't create file /no: Read-only file system"},
	{`$R --bind one /no/a true`, "Can't mkdir parents for /no/a: Read-only file system"},
	{`$R --bind one $W/dangling/a true`, "Can't mkdir parents for"},
	{`$R --bind one /proc/self/cwd/a true`, "Can't mkdir parents for /proc/self/cwd/a: Too many levels"},
	{`$R --bind data /usr true`, "Destination is not a file /usr"},
	{`$R --tmpfs /etc/passwd true`, "Destination is not a directory /etc/passwd"},
	{`$R --dir $W/link true`, "Destination is not a directory"},
	{`$R --bind one $W/link/ true`, "Can't mount on symlink destination"},
	{`$R --symlink a /usr true`, "Can't make symlink at /usr: destination exists and is not a symlink"},
	{`--symlink a /l --symlink b /l true`, "Can't make symlink at /l: existing destination is a"},
	{`--symlink a /l --file 0 /l true`, "Can't create file /l: Too many levels of symbolic links"},
	{`--file 3 /a --file 3 /b true 3<data`, "Can't write data to file /b: Bad file descriptor"},
	{`--bind-data 3 /a true 3<one`, "Can't write data to file /a: Is a directory"},
	{`--chmod 0700 /no/a true`, "Can't open /no/a: No such file"},
	{`$B --chmod 0700 /lib true`, "Can't chmod 0700 /lib: Operation not supported"},
	{`$B --remount-ro /usr/bin true`, "Can't remount readonly on /usr/bin: Unable to find"},
	{`--unshare-user --mqueue /q true`, "Can't mount mqueue on /q: Operation not permitted"},
	{`$R --lock-file /no true`, "Unable to open lock file /no"},
	{`$R --seccomp 99 true`, "Can't read seccomp data: Bad file descriptor"},
	{`$R --seccomp 3 true 3<data`, "Invalid seccomp data, must be multiple of 8"},
	{`$R --seccomp 3 true 3<empty`, "Unable to set up system call filtering"},
	{`$R --seccomp 3 true 3<<<1234567`, "Unable to set up system call filtering"},
	{`$R --add-seccomp-fd 3 --add-seccomp-fd 3 true 3<../allow.bpf`, "Can't read seccomp data: Bad file descriptor"},
	{`$R --add-seccomp-fd 3 --add-seccomp-fd 3 true 3<empty`, "Can't read seccomp data: Bad file descriptor"},
	{`--add-seccomp-fd 3 --add-seccomp-fd 3 --bogus 3<../allow.bpf`, "Can't read seccomp data: Bad file descriptor"},
	{`--add-seccomp-fd 3 --bogus 3<data`, "Invalid seccomp data, must be multiple of 8"},
	{`$R --add-seccomp-fd 3 --args 3 true 3<empty`, "Can't read --args data: Bad file descriptor"},
	{`--file 3 /a --add-seccomp-fd 4 --chdir /no true 3<data 4<empty`, "Can't chdir to /no"},
	{`$R --add-seccomp-fd 3 true 3<empty`, "Unable to set up system call filtering"},
	{`$R ./data`, "execvp ./data: Permission denied"},
	{`$R --unshare-pid ''`, "execvp : No such file or directory"},
	// What a host can lack. Callers tell these apart by their words.
	{`--dev-bind / / --unshare-user --uid 5 --disable-userns bwrap true`, "Creating new namespace failed: nesting depth"},
	{`$R --unshare-user --uid 5 bwrap true`, "setting up uid map: Read-only file system"},
	{
		`--dev-bind / / --unshare-user --uid 5 --tmpfs /proc/fs bwrap --unshare-pid --proc /proc true`,
		"Can't mount proc on /proc: Operation not permitted",
	},
	{`$R --unshare-user --uid 0 --cap-drop ALL bwrap true`, "Creating new namespace failed: Operation not permitted"},
	{`$R --unshare-user --uid 0 --cap-drop ALL bwrap --uid 5 true`, "Specifying --uid requires --unshare-user or --userns"},
	{`$R --unshare-user --uid 5 --cap-add CAP_KILL bwrap true`, "Unexpected capabilities but not setuid"},
}

func TestBwrapOptions(t *testing.T) {
	asEach(t, func(w *world) { w.runBoth(bwrapOptionCases) })
}

func TestBwrapDescriptorProtocols(t *testing.T) {
	asEach(t, func(w *world) { w.runBoth(bwrapProtocolCases) })
}

func TestBwrapErrorTexts(t *testing.T) {
	asEach(t, func(w *world) {
		var cases []bwrapCase
		for _, c := range bwrapErrorCases {
			cases = append(cases,
				bwrapCase{"bwrap " + c.script + "; [ $? = 1 ] || echo $RANDOM is not status 1", "bwrap: " + c.shows})
		}
		w.runBoth(cases)
	})
}

func TestBwrapHasACaseForEveryOption(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	judge, _ := w.bubblewraps()
	options := regexp.MustCompile(`(?m)^ +(--\S+)`).FindAllStringSubmatch(w.exec(judge, "--help").stdout, -1)
	if len(options) != 68 {
		t.Fatalf("bubblewrap lists %d options", len(options))
	}
	scripts := strings.ReplaceAll(fmt.Sprint(slices.Concat(bwrapOptionCases, bwrapProtocolCases)), ";", " ")
	for _, option := range options {
		if name, looped := strings.CutPrefix(option[1], "--unshare-"); !strings.Contains(scripts, option[1]+" ") &&
			(!looped || !strings.Contains(scripts, ","+name)) {
			t.Errorf("no case uses %s", option[1])
		}
	}
}

// A filter that allows only what bubblewrap needs would kill a Go runtime, in the reaper too.
func TestBwrapUnderAnAllowList(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("exit.c",
			"#include <unistd.h>\n#include <sys/syscall.h>\nvoid _start(void) { syscall(SYS_exit_group, 7); }\n")
		w.host("gcc -static -nostartfiles -o exit exit.c")
		w.write("enough.bpf",
			allowOnly(unix.SYS_EXECVE, unix.SYS_WRITE, unix.SYS_WAIT4, unix.SYS_EXIT_GROUP, unix.SYS_PRCTL, unix.SYS_CLOSE))
		w.write("too-few.bpf", allowOnly(unix.SYS_WRITE, unix.SYS_WAIT4, unix.SYS_EXIT_GROUP, unix.SYS_CLOSE))
		w.runBoth([]bwrapCase{
			{
				`for o in '' --unshare-pid; do bwrap $R $o --add-seccomp-fd 3 --add-seccomp-fd 4 ../exit 3<../enough.bpf 4<../enough.bpf; echo $?; done`, "7\n7\n",
			},
			{`ulimit -c 0; bwrap $R --unshare-pid --seccomp 3 ../exit 3<../too-few.bpf`, "[159]"},
			{
				`hold --unshare-pid --seccomp 6 6<../allow.bpf; until grep 'Seccomp:.2' /proc/$pid/status; do :; done; grep -e Threads -e CapEff /proc/$pid/status; release`, "Threads:\t1\nCapEff:\t0000000000000000",
			},
		})
	})
}

func TestBwrapWithNoUserNamespaces(t *testing.T) {
	asEach(t, func(w *world) {
		filter := base + "/checkout/seccomp/programs/default_" + runtime.GOARCH + ".bpf"
		w.runBoth([]bwrapCase{
			{
				"probe under-filter " + filter + " bwrap --unshare-user --ro-bind / / true 2>&1 | cut -d, -f1",
				"bwrap: No permissions to create a new namespace",
			},
		})
	})
}

// A mount that the host makes later arrives, and none goes the other way.
func TestBwrapFollowsTheHostsMounts(t *testing.T) {
	t.Parallel()
	newWorld(t, 0).runBoth([]bwrapCase{{`export -f hold release; export R W; unshare -m bash -c 'mount -t tmpfs none one; mount --make-shared one; mkdir one/late one/inner
		hold --bind one $W/two --tmpfs $W/two/inner; mount -t tmpfs late one/late; grep -c "two/late" /proc/$pid/mountinfo; grep -c inner /proc/self/mountinfo; release'`, "1\n0\n"}})
}

func TestBwrapShowsTheTerminalAsConsole(t *testing.T) {
	asEach(t, func(w *world) {
		judge, ours := w.bubblewraps()
		for _, bwrap := range []string{judge, ours} {
			w.onConsole(bwrap, "--ro-bind", "/", "/", "--dev", "/dev", "sh", "-c", "echo to-the-$(tty) >/dev/console").
				expect("to-the-/dev/console")
		}
	})
}

// Where bubblewrap leaves its child waiting for ever, cordon-bwrap says the same and leaves nothing.
func TestBwrapLeavesNoProcessAfterAFailure(t *testing.T) {
	asEach(t, func(w *world) {
		_, ours := w.bubblewraps()
		for option, text := range map[string]string{
			"--info-fd 99":        "Write to info_fd: Bad file descriptor",
			"--json-status-fd 99": "Write to info_fd: Bad file descriptor",
			"--userns2 0":         "Setting userns2 failed: Invalid argument",
			"--pidns 0":           "Setting pidns failed: Invalid argument",
		} {
			// cat ends only when no process holds the pipe.
			w.host(ours + " --ro-bind / / " + option + " echo ran 2>&1 | cat").prints("bwrap: " + text + "\n")
		}
		w.host("mkfifo info block; " + ours +
			" --ro-bind / / --unshare-user --info-fd 3 --userns-block-fd 4 echo ran 3>info 4<>block & cat info >&2; kill $!").prints("")
	})
}

// The builder borrows the monitor's thread. This makes its stack move, and keeps it long enough to be preempted.
func TestBwrapWithTheLongestCommandLine(t *testing.T) {
	asEach(t, func(w *world) {
		_, ours := w.bubblewraps()
		args := []string{ours, "--ro-bind", "/", "/", "--tmpfs", w.ws, "--dir", w.ws + strings.Repeat("/d", 1500)}
		for i := range 2000 {
			args = append(args, "--ro-bind", "/etc/passwd", fmt.Sprint(w.ws, "/f", i))
		}
		w.exec(append(args, "sh", "-c", "ls | wc -l; find d | wc -l")...).exits(0).prints("2001\n1500\n")
	})
}
