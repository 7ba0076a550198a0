package git

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

var configPieces = []string{
	"[core]", "[A.b]", `[a "S\"\\\x"]`, `[a.b "c"]`, "\n", "\n", "\r\n", " ", "\t", "key", "K-2", " = ", "=", "v", "v w", `"`, `" ; "`,
	"\\\n", `\n`, `\t`, `\\`, `\q`, "#", ";", "é", "\nk = ", "\nk = ", "\nk=",
}

func TestConfigAgreesWithGit(t *testing.T) {
	dir, random, accepted := t.TempDir(), rand.New(rand.NewPCG(1, 2)), 0
	// Newer gits keep a tab within a value, and older ones make it a space.
	spaces := strings.NewReplacer("\t", " ", "\r", " ")
	for range 400 {
		text := "[s]k="
		for range random.IntN(12) {
			text += configPieces[random.IntN(len(configPieces))]
		}
		if err := os.WriteFile(dir+"/c", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		listed, err := shell(dir, "exec git config -f c -lz")
		if err != nil {
			continue
		}
		accepted++
		var want, got []string
		for entry := range strings.SplitSeq(strings.TrimSuffix(listed, "\x00"), "\x00") {
			if !strings.Contains(entry, "\n") {
				entry += "\ntrue"
			}
			want = append(want, spaces.Replace(entry))
		}
		settings, err := parseConfig([]byte(text))
		for _, s := range settings {
			got = append(got, spaces.Replace(strings.TrimSuffix(s.section+"."+s.subsection, ".")+"."+s.key+"\n"+s.value))
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v; git has %q", text, got, err, want)
		}
	}
	if accepted < 100 {
		t.Errorf("git accepted only %d files", accepted)
	}
}

// What is kept of a config must read back as just that.
func FuzzConfig(f *testing.F) {
	for _, piece := range configPieces {
		f.Add("[remote \"o\"]\nurl = a" + piece + "b\n" + piece)
	}
	f.Fuzz(func(t *testing.T, text string) {
		settings, _ := parseConfig([]byte(text))
		kept := slices.DeleteFunc(settings, func(s setting) bool { return !s.inert() })
		if again, err := parseConfig(formatConfig(kept)); err != nil || !slices.Equal(again, kept) {
			t.Errorf("kept %q, read back %q, %v", kept, again, err)
		}
	})
}
