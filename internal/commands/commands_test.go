package commands

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/profiles"
)

// Nothing in this file is ever run.

func rules(prefixes ...string) (list []profiles.CommandRule) {
	for _, prefix := range prefixes {
		list = append(list, profiles.CommandRule{Prefix: prefix, Origin: profiles.Origin{Source: "p.json", Line: 1}})
	}
	return list
}

var usual = Policy{Dir: "/home/me/src/app", Home: "/home/me"}

// expect evaluates each line of lines, in which ⏎ is a newline, as bash -c would get it.
func expect(t *testing.T, p Policy, want Decision, rule, lines string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		line = strings.ReplaceAll(strings.TrimSpace(line), "⏎", "\n")
		if got := p.Evaluate([]string{"bash", "-c", line}); got.Decision != want ||
			!strings.Contains(got.Rule, rule) || (got.Fix == "") != (want == Allow) {
			t.Errorf("%.200s: got %+v, want decision %d by %q", line, got, want, rule)
		}
	}
}

// disguises are the ways in which a line may lead to the command CMD.
const disguises = `
	CMD
	true && CMD; ls
	ls | CMD &
	echo $(CMD)
	echo "a ` + "`CMD`" + `"
	cat <(CMD)
	x=$(CMD) ls
	export x=${y:-$(CMD)}
	ls >"$(CMD)"
	cat <<E⏎$(CMD)⏎E
	if true; then (CMD); fi
	for i in 1; do { CMD; }; done
	case a in a) CMD;; esac
	f() { CMD; }; f
	! time CMD
	sh -c 'CMD'
	bash --norc -eo pipefail -lc -- 'sh -c "CMD"'
	/usr/bin/zsh -c 'print ${(U)a}; CMD'
	sh -c '"$@"' - CMD
	env -i -u B A=1 CMD
	env -S 'A=1 CMD'
	A=1 sudo -Eu root B=2 CMD
	sudo --user root nice -n 5 timeout -s KILL 5 nohup CMD
	doas busybox CMD
	su - root -c 'CMD'
	runuser -u root -- CMD
	command exec CMD
	eval "CMD"
	trap 'CMD' EXIT
	c="CMD"; $c
	echo 'CMD' | sudo sh
	printf '%s\n' 'CMD' | cat | bash -s
	bash <<'E'⏎CMD⏎E
	sh <<E⏎echo $A⏎CMD⏎E
	sh <<< 'CMD'
	ls | xargs -n 1 CMD
	find . -name a -exec CMD \;
	flock /tmp/l -c 'CMD'
	watch -n 1 CMD
	bash -c $'ls\nCMD'
	sh -c "cd $DIR; CMD"
	CMD⏎)
	((CMD); ls)`

func TestDisguisesHideNothing(t *testing.T) {
	p := usual
	p.Deny, p.Ask = rules("npm publish"), rules("git push")
	expect(t, p, Deny, "built-in rule", strings.ReplaceAll(disguises, "CMD", "rm -rf /"))
	expect(t, p, Deny, `commands.deny "npm publish" (p.json:1)`, strings.ReplaceAll(disguises, "CMD", "npm publish"))
	expect(t, p, Ask, `commands.ask "git push"`, strings.ReplaceAll(disguises, "CMD", "git push"))
	expect(t, usual, Allow, "", strings.ReplaceAll(disguises, "CMD", "rm -rf ./build"))
}

func TestPlainlyDestructiveCommands(t *testing.T) {
	expect(t, usual, Deny, "built-in rule", `
		rm -rf --no-preserve-root /
		/bin/rm -f -R -- //
		\rm / --recursive
		'r'm --rec /tmp/../*
		rm -rf build /*
		rm -rf /{tmp/a,usr}
		rm -rf /etc/
		rm -rf ~
		rm -rf ~me/
		rm -rf ~/*
		rm -rf "$HOME"
		rm -rf "${HOME:?}"/*
		rm -rf /home
		rm -rf ../../*
		cd && rm -rf *
		cd /; rm -rf .
		env -C / sh -c 'rm -rf *'
		d=; rm -rf "$d"/*
		d=~; (d=x); rm -rf $d
		sh -c 'rm -rf "$1"' - /
		echo / | xargs rm -rf
		echo ~ | xargs -I{} rm -rf {}
		find / -delete
		find ~ -mindepth 1 -type f -exec rm {} +
		find ~ -mindepth 1 -maxdepth 1 -exec rm -rf {} +
		find / -maxdepth 1 -exec rm -rf {} +
		find ~ -type d -exec rm -rf {} +
		find ~ -maxdepth 1 -print0 | xargs -0 rm -rf
		for f in ~/*; do rm -rf "$f"; done
		cd; for f in *; do echo "$f"; sudo rm -r "./${f}"; done
		for d in build /usr; do rm -rf $d; done
		rm -rf ~/.*
		cd && rm -rf .[!.]*
		make && cd / && rm -rf *
		cd / || exit; rm -rf *
		d=; if true; then echo; fi; rm -rf $d/*
		if true; then d=; rm -rf $d/*; fi
		log() { echo; }; cd /; log; rm -rf *
		[ -d "$HOME" ] && rm -rf "$HOME"
		chmod -R 777 /
		:(){ :|:& };:
		bomb() { bomb & bomb; }; bomb
		function f { (f | f) & }
		mkfs.ext4 -F /dev/sda1
		mkfs -t xfs /dev/mapper/vg-root
		dd if=/dev/zero of=/dev/nvme0n1 bs=1M
		dd if=/dev/zero of=/dev/sd$x
		cat /dev/urandom >/dev/vda
		cat a.iso | sudo tee /dev/sdb
		cp a.iso /dev/disk/by-id/usb
		wipefs -a /dev/sda
		shred -n 1 /dev/sd*
		sgdisk --zap-all /dev/sda
		parted -s /dev/sda mklabel gpt
		cryptsetup luksFormat /dev/sda2`)
}

func TestTheirHarmlessNeighbours(t *testing.T) {
	expect(t, usual, Allow, "no rule", `
		echo "rm -rf /"
		echo rm -rf / >notes
		git commit -m 'rm -rf / is refused; $(rm -rf /) too'
		grep -r ':(){ :|:& };:' .
		ls # rm -rf /
		cat <<'E'⏎$(rm -rf /)⏎E
		cat >x.sh <<E⏎rm -rf /⏎E
		command -v rm -rf /
		rm -rf ./build * ../lib ~/.cache/x /tmp/* /var/lib/apt/lists/*
		rm -rf '~' "/*" \~ ""
		rm -rf ~/*.log
		rm -f /
		rm -- -r /
		rm -rf "$DIR"/* "$(mktemp -d)" $TMPDIR/*
		d=; read d; rm -rf $d/*
		d=; f() { rm -rf $d/*; }; d=x; f
		d=; for d in a; do rm -rf $d/*; done
		d=; rm -rf ${d:?}/*
		HOME=$(mktemp -d); rm -rf ~
		(cd /); rm -rf *
		cd /; cd "$X"; rm -rf *
		find ~ -name '*.pyc' -delete
		find . -delete
		chown -R me ~
		walk() { for d in "$1"/*; do walk "$d" & walk "$d"; done; }
		f() { [ $1 = 0 ] && return; f 0 | f 0; }
		mkfs.ext4 disk.img
		mkfs.ext4 /dev/loop3
		dd if=/dev/sda of=backup.img
		dd if=/dev/zero of=/dev/null
		echo >/dev/stderr 2>/dev/shm/log
		wipefs /dev/sda
		parted /dev/sda print
		echo "unclosed`)
}

func TestWhatBuildScriptsDo(t *testing.T) {
	expect(t, usual, Allow, "no rule", `
		if [ -d build ]; then D=build; else D=; fi; [ -z "$D" ] || rm -rf "$D"/*
		if a; then D=x; elif b; then D=y; else D=; fi; rm -rf $D/*
		D=; if a; then D=x; fi; rm -rf $D/*
		D=x; if a; then D=; else rm -rf $D/*; fi
		D=; : ${D:=build}; rm -rf $D/*
		D=; : "${D:?is not set}"; rm -rf "$D"/*
		D=; D=${D:-build}; rm -rf $D/*
		D=build; [ -d $D ] || D=; rm -rf $D/*
		[ -d out ] && D=out || D=; rm -rf $D/*
		case $1 in a) D=a;; *) D=;; esac; rm -rf $D/*
		D=; case $D in "") exit 1;; esac; rm -rf $D/*
		D=; if [ -n "$D" ]; then rm -rf "$D"/*; fi
		D=; [[ -n $D ]] && rm -rf "$D"/*
		D=; test -n "$D" || exit 1; rm -rf "$D/usr"
		D=/; [ "$D" = / ] || rm -rf "$D"
		D=; while [ $# -gt 0 ]; do case $1 in -d) D=$2;; -n) D=;; esac; shift; done; rm -rf $D/*
		D=; while getopts d: o; do D=$OPTARG; done; rm -rf $D/*
		old=; for d in a b; do [ -z "$old" ] || rm -rf $old/*; old=$d; done
		pick() { D=build; }; D=; pick; rm -rf $D/*
		enter() { cd "$1"; }; cd; enter build; rm -rf *
		fake() { export HOME=$(mktemp -d); }; fake; rm -rf ~
		T=; trap '[ -z "$T" ] || rm -rf "$T"/*' EXIT; T=$(mktemp -d)
		D=; eval "$(./configure --env)"; rm -rf $D/*
		D=; export $(cat .env); rm -rf $D/*
		D=; . ./env.sh; rm -rf $D/*
		sh -c '[ -z "$1" ] || rm -rf "$1"/*' - ""
		if a; then cd build; else cd; fi; rm -rf *
		cd build || cd /; rm -rf *
		cd /; mkdir -p /tmp/b && cd /tmp/b && rm -rf *
		cd ~ && git clone x && cd x && rm -rf * .[!.]*
		for d in bin lib usr; do rm -rf "$d" "$STAGE/$d"; done
		for d in ~/*; do rm -rf "$d/node_modules" "$d".bak; done
		for f in ~/*; do case $f in *.tmp) rm -rf "$f";; esac; done
		for f in ~/*; do [ -s "$f" ] && continue; rm -rf "$f"; done
		for f in ~/*.log ~/.cache/*; do rm -rf "$f"; done
		for f in ~/*; do f=$(basename "$f"); rm -rf "out/$f"; done
		rm -rf ~/.cache ~/.npm ~/.m2/* ~/.gradle* ~/.*.swp '~/.*' .*
		sudo rm -rf /usr/share/dotnet /usr/local/lib/android /opt/ghc /var/cache/* /var/tmp/* /root/.cache
		find . -mindepth 1 -maxdepth 1 -exec rm -rf {} +
		find ~ -maxdepth 1 -name 'tmp*' -exec rm -rf {} +
		find ~ -maxdepth 1 -type f -delete
		find ~ -type d -delete
		find ~ -type d -exec rm -rf {}/__pycache__ \;
		find /usr -type d -name __pycache__ -print0 | xargs -0 rm -rf
		find ~ | grep '[.]tmp$' | xargs rm -rf`)
	for home, line := range map[string]string{
		"/tmp/ci-home": "rm -rf /tmp/*", "/var/tmp/job/home": "rm -rf /var/tmp/* /var/tmp/job",
		"/builds/app/.home": "rm -rf *",
	} {
		p := Policy{Dir: "/builds/app", Home: home}
		expect(t, p, Allow, "no rule", line)
		expect(t, p, Deny, "home folder", "rm -rf ~")
	}
}

func TestTheHomeByOtherNames(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	for _, name := range []string{"a", "b", "c", "d", ".dot"} {
		if err := os.MkdirAll(dir+"/real/"+name, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("real", dir+"/link"); err != nil {
		t.Fatal(err)
	}
	p := Policy{Dir: dir + "/real", Home: dir + "/link"}
	expect(t, p, Deny, "home folder", "rm -rf *\n rm -rf a b c ~/d")
	expect(t, p, Allow, "", "rm -rf a b c")
}

func TestRules(t *testing.T) {
	p := usual
	p.Allow, p.Ask, p.Deny = rules("git", "npm publish"), rules("git push"), rules("git push --force",
		"npm publish", "rm -rf", "cargo publish", "sudo")
	expect(t, p, Deny, "commands.deny", `
		git push origin main --force
		git push; npm publish
		/usr/local/bin/npm --registry r.test publish --tag x
		rm -f -r a
		cargo +nightly publish
		sudo ls`)
	expect(t, p, Ask, "commands.ask", "git -C ../lib push\n git push --force-with-lease")
	expect(t, p, Ask, "does not parse", `echo "unclosed`)
	expect(t, p, Allow, "", "git commit -m push\n git pushy\n npm run publish\n rm -r a\n echo npm publish\n sudoku")
}

func TestUntrustedAsksUnlessItOnlyReads(t *testing.T) {
	p := usual
	p.Untrusted, p.Allow = true, rules("go test", "sudo make")
	expect(t, p, Allow, "", `
		ls -la *.go | sort -u | head -n 3 2>/dev/null
		cd lib && git status --short 2>&1; git --no-pager log -3 -- a; git branch -a
		for f in *.go; do wc -l "$f"; done
		LC_ALL=C timeout 5 /usr/bin/grep -r x . <a
		sed -n 1,20p a; find . -name '*.go'; printf '%s\n' a; [ -f a ]
		bash -lc 'echo $(pwd)'
		go test ./... | tail
		sudo make install`)
	expect(t, p, Ask, "may change state", `
		touch a
		go build
		go test >out
		go test $(touch a)
		./go test
		./ls
		ls >>a
		ls >&a
		ls &>a
		cat <>a
		cat </dev/tcp/a.test/80
		echo $(touch a)
		PATH=. ls
		env LD_PRELOAD=./a.so ls
		GOFLAGS=-exec=a go test
		for PATH in .; do ls; done
		export PATH=.
		printf -v PATH .
		printf %n PATH
		echo ${PATH:=.}
		x='a[$(touch a)]'; echo $((x))
		test -v 'a[$(touch a)]'
		c=rm; false && c=ls; $c a
		o=-delete; false && o=; find . $o
		o=rm; false && o=; $o ls
		s='touch a'; false && s=ls; sh -c "$s"
		bash -k -c 'ls PATH=.'
		ls() { true; }
		find . -delete
		find *
		sort -uo a a
		sort -T -- -o a
		uniq a b
		sed -n 1p -i a
		sed -n 'w a' b
		rg --pre ./a x
		git -c core.pager=a log
		git diff --output=a
		git branch new
		date -s now
		sh script.sh
		sh
		sudo ls
		ls | xargs cat
		echo "unclosed`)
}

func TestWorkIsBounded(t *testing.T) {
	expect(t, usual, Deny, "too much to judge", strings.Join([]string{
		strings.Repeat("env ", maxDepth+1) + "ls",
		"a=xx;" + strings.Repeat("a=$a$a;", 64),
		"echo " + strings.Repeat("{a,b}", 64),
		strings.Repeat("a|", 60_000) + "a",
		"a='$((" + strings.Repeat("(", 4000) + `$(eval "$a")` + strings.Repeat(")", 4000) + `))'; eval "$a"`,
		strings.Repeat("(", maxScript),
		`a='eval "$a"; eval "$a"'; eval "$a"`,
	}, "\n"))
	expect(t, usual, Deny, "longer than 128 KiB", strings.Repeat("(", maxScript+1))
	expect(t, usual, Deny, "built-in rule", strings.Repeat("$(", 1000)+"rm -rf /"+strings.Repeat(")", 1000))
	expect(t, usual, Allow, "", strings.Repeat("a $b;", 25_000))
}

func TestAPlainCommandIsNotParsed(t *testing.T) {
	args := []string{"make", "-j4", "all; rm -rf /"}
	if n := testing.AllocsPerRun(10, func() { usual.Evaluate(args) }); n > 3 || usual.Evaluate(args).Decision != Allow {
		t.Errorf("%v allocations, %+v", n, usual.Evaluate(args))
	}
}

// FuzzEvaluate checks that no line makes the evaluator panic, and that untrusted is never the looser.
func FuzzEvaluate(f *testing.F) {
	for line := range strings.Lines(disguises) {
		f.Add(strings.NewReplacer("CMD", "rm -rf /", "⏎", "\n").Replace(line))
	}
	strict := usual
	strict.Untrusted, strict.Deny = true, rules("git push -f")
	f.Fuzz(func(t *testing.T, line string) {
		for _, args := range [][]string{{"sh", "-c", line}, {"zsh", "-c", line}, strings.Split(line, " ")} {
			if got := strict.Evaluate(args); got.Decision < usual.Evaluate(args).Decision ||
				strings.HasPrefix(got.Rule, cannotEvaluate) {
				t.Errorf("%q: %+v", args, got)
			}
		}
	})
}
