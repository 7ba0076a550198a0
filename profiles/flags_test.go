package profiles

import "testing"

func TestFlags(t *testing.T) {
	for want, flags := range map[string][]Flag{
		"write:a,b read: c  hide:*.pem protect:p": {{"write", "a,b"}, {"read", " c "}, {"hide", "*.pem"}, {"protect", "p"}},
		"expose:~/.aws sockets:/s devices:gpu":    {{"expose", "~/.aws"}, {"socket", "/s"}, {"device", "gpu"}},
		"write:caf\xe9[ set:A=\xff":               {{"write", "caf\xe9["}, {"env", "A=\xff"}},
		"mounts:a>/b,false":                       {{"mount", "a:/b"}},
		"mounts:a>/b,true":                        {{"mount", "a:/b:rw"}},
		"mounts:/x:/y>/b,false":                   {{"mount", "/x:/y:/b:ro"}},
		"mounts:a>/b:ro,true":                     {{"mount", "a:/b:ro:rw"}},
		"keep:A set:B=c=d set:E=":                 {{"env", "A"}, {"env", "B=c=d"}, {"env", "E="}},
		"set:A=2 keep:B":                          {{"env", "A=1"}, {"env", "B=1"}, {"env", "A=2"}, {"env", "B"}},
		"git=commit net=host":                     {{"git", "write"}, {"git", "commit"}, {"net", "host"}},
		"seccomp=none engine=host":                {{"seccomp", "none"}, {"engine", "host"}},
		"timeout=1m30s":                           {{"timeout", "90"}},
		"timeout=500ms":                           {{"timeout", "0.5"}},
		"timeout=2h0m0s":                          {{"timeout", "2h"}},
		"waive=[protect limits]":                  {{"waive", "protect,limits"}, {"waive", "protect"}},
	} {
		w := newWorld(t, nil)
		w.is(w.load("", flags...), "write:. "+want)
	}
}

func TestBadFlags(t *testing.T) {
	for flag, want := range map[Flag]string{
		{"write", ""}:                 "--write: the path is empty",
		{"read", "~bob"}:              "--read: ~user",
		{"hide", "{a"}:                "--hide: bad glob",
		{"env", "A=\x00"}:             "--env: the value holds a NUL",
		{"env", "=a"}:                 `--env: "" is not a variable's name`,
		{"mount", "a"}:                "no absolute target",
		{"mount", "a:b:rw"}:           "no absolute target",
		{"mount", ":/b"}:              "--mount: the path is empty",
		{"mount", "a:/b:RW"}:          `unknown mode "RW"`,
		{"git", "commit "}:            `did you mean "commit"`,
		{"engine", "landlok"}:         `--engine: unknown value "landlok" | fix: did you mean "landlock"`,
		{"home", ""}:                  "--home: the name is empty",
		{"memory", "-1G"}:             "is not a size",
		{"memory", "1,5G"}:            "is not a size",
		{"memory", "99999999T"}:       "is not a size",
		{"cpus", "NaN"}:               "not a number from",
		{"secret", "K=hunter2"}:       "--secret: a secret's value does not go here",
		{"timeout", ""}:               "not a positive duration",
		{"timeout", "0"}:              "not a positive duration",
		{"timeout", "-1s"}:            "not a positive duration",
		{"timeout", "1m30"}:           "not a positive duration",
		{"timeout", "99999999999999"}: "not a positive duration",
		{"waive", "protect,killtree"}: `--waive: unknown value "killtree" | fix: did you mean "kill-tree"`,
		{"waive", "protect,"}:         `unknown value ""`,
		{"seccomp", "/gone/f.json"}:   "--seccomp: cannot read /gone/f.json",
		{"", "x"}:                     "unknown flag",
	} {
		w := newWorld(t, nil)
		w.refuses(w.request("", flag), want)
	}
}
