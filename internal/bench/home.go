package main

import (
	"os"
	"strings"
)

// A developer's home: 15 tools' caches, and the 20 entries that installers add to the usual five in PATH.
var (
	warmCaches = strings.Fields(`.cache/go-build go/pkg .npm .local/share/pnpm/store .cache/yarn .bun/install/cache .cache/pip .cache/uv
		.cargo/registry .m2/repository .gradle/caches .nuget/packages .cache/composer .cache/ccache .cache/ms-playwright`)
	pathEntries = strings.Fields(`.local/bin bin go/bin .cargo/bin .nvm/versions/node/v22/bin .pyenv/shims .pyenv/bin .rbenv/shims
		.rbenv/bin .bun/bin .deno/bin .npm-global/bin miniforge3/bin miniforge3/condabin .dotnet/tools .fzf/bin .krew/bin
		.sdkman/candidates/java/current/bin .sdkman/candidates/maven/current/bin .local/share/mise/shims`)
)

// home times a launch from a home that is full of tools. With a baseline it also times that earlier build.
func home(s *scene) error {
	full := s.dir + "/developer"
	err := s.shell(s.dir, `mkdir developer; tar -C home --exclude=./.local/state -c . | tar -C developer -x; cd developer
		mkdir -p miniforge3/conda-meta miniforge3/lib .npm-global/lib
		for d in `+strings.Join(warmCaches, " ")+`; do mkdir -p $d; touch $d/package; done
		for d in `+strings.Join(pathEntries, " ")+`; do mkdir -p $d; cp /bin/true $d/tool; done`)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(full) }()
	systemPath := s.dir + "/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin"
	path := full + "/" + strings.Join(pathEntries, ":"+full+"/") + ":" + systemPath
	programs := []string{s.dir + "/bin/cordon"}
	if _, err := os.Stat(s.dir + "/bin/baseline/cordon"); err == nil {
		programs = append(programs, s.dir+"/bin/baseline/cordon")
	}
	var contenders []contender
	for i, program := range programs {
		state := "/.local/state/" + string(rune('a'+i)) // the two builds must not migrate each other's
		plain := contender{dir: s.workspace, args: []string{program, "run", "--", "true"}}
		plain.env = []string{"PATH=" + systemPath, "XDG_STATE_HOME=" + s.home + state}
		furnished := contender{dir: full + "/workspace", args: plain.args}
		furnished.env = []string{"HOME=" + full, "PATH=" + path, "XDG_STATE_HOME=" + full + state}
		// A cache that a run has written has a layer.
		warmUp := s.command(furnished.dir, program, "run", "-c", "touch ~/.npm/warm")
		warmUp.Env = append(warmUp.Env, furnished.env...)
		if _, err := output(warmUp); err != nil {
			return err
		}
		contenders = append(contenders, plain, furnished)
	}
	t, err := s.race(300, contenders...)
	if err != nil {
		return err
	}
	row("true with 15 caches and 25 entries in PATH / with none and 5", t[1], t[0], "ms", "goal: at most 1.25")
	if len(t) > 2 {
		row("true / the baseline", t[0], t[2], "ms", "goal: at most 1")
		row("true with those caches and entries / the baseline with none", t[1], t[2], "ms", "goal: at most 1.25")
		row("true with those caches and entries / the baseline with them", t[1], t[3], "ms", "")
	}
	return nil
}
