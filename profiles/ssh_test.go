package profiles

import "testing"

func sshOutline(p *Profile) string {
	text := string(p.Network)
	for _, s := range sshEntries(p, nil) {
		text += " " + s.text
	}
	return text
}

func TestSSHLayers(t *testing.T) {
	for _, c := range []struct{ profile, settings, project, flags, want string }{
		{flags: "ssh=ssh://git@a.test/r ssh=git@a.test ssh=b:23", want: "allow git@a.test b:23"},
		{profile: "contained", flags: "ssh=a", want: "open a"},
		{profile: "contained", flags: "ssh=a allow-host=b.test", want: "allow a"},
		{settings: `"ssh": ["a"]`, flags: "net=open", want: "open a"},
		{settings: `"ssh": ["a"]`, flags: "net=none", want: "none"},
		{settings: `"ssh": ["a"]`, flags: "net=host", want: "host"},
		{settings: `"ssh": ["a"]`, profile: "ci", want: "allow"},
		{settings: `"ssh": ["a"]`, project: `"ssh": ["a"]`, want: "allow a"},
		{settings: `"ssh": ["a"]`, project: `"mode": "none"`, want: "none"},
	} {
		w := newWorld(t, files{settingsPath: networkFile(c.settings), projectPath: networkFile(c.project)})
		p := w.load(c.profile, networkFlags(c.flags)...)
		w.write(files{minePath: string(p.Show()), settingsPath: "{}", projectPath: "{}"})
		if got, again := sshOutline(p), sshOutline(w.load("mine")); got != c.want || again != c.want {
			t.Errorf("%+v: got %q, and shown and loaded again %q", c, got, again)
		}
	}
}

func TestSavedSSHTurnsTheNetworkOn(t *testing.T) {
	w := newWorld(t, nil)
	request := w.request("", Flag{"ssh", "git@a.test:r.git"})
	flags, err := ToSave(request)
	w.must(err)
	_, err = Save(request, flags)
	w.must(err)
	if got := sshOutline(w.load("")); got != "allow git@a.test" || flags[0].Value != "git@a.test" {
		t.Errorf("got %q from %v", got, flags)
	}
}

func TestSSHNeedsTrustAndAProxy(t *testing.T) {
	w := newWorld(t, files{settingsPath: networkFile(`"ssh": ["git@a"]`), projectPath: networkFile(`"ssh": ["a"]`)})
	w.refuses(w.request(""), "network.ssh a")
	w.trust()
	if got := sshOutline(w.load("")); got != "allow git@a a" {
		t.Errorf("got %q", got)
	}
	w.refuses(w.request("", networkFlags("ssh=a net=none")...), `"none" cannot allow an SSH host`)
	w.refuses(w.request("", networkFlags("ssh=*.test")...), "not by pattern")
}
