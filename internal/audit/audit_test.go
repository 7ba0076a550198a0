package audit

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/scrub"
)

func newLog(t *testing.T, abort func(error)) (log *Log, lines func() []string) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	return New(file, "run", abort), func() []string {
		text, err := os.ReadFile(file.Name())
		if err != nil {
			t.Fatal(err)
		}
		return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	}
}

func TestATargetStaysOneLineOfTextWithNoSecret(t *testing.T) {
	const value = "fake-secret-value"
	padding := strings.Repeat("x", maxText-len(value)+2)
	for target, want := range map[string]string{
		"a\"}\n{\"kind\":\"b\x1b\xff": `a"}\n{"kind":"b\x1b\xff`,
		"GET a.test/" + value:         "GET a.test/[secret:K]",
		padding + value + "/more/yet": padding + "[secret:K]/more…",
	} {
		log, lines := newLog(t, nil)
		log.Scrub([]scrub.Secret{{Name: "K", Value: value}})
		var got line
		err := errors.Join(log.Add(Entry{Target: target}), log.Close(), json.Unmarshal([]byte(lines()[0]), &got))
		if err != nil || len(lines()) != 1 || got.Target != want {
			t.Errorf("got %q, %v; want the target %q", lines(), err, want)
		}
	}
}

func TestAFullLogEndsTheRunOnce(t *testing.T) {
	aborts := 0
	log, lines := newLog(t, func(error) { aborts++ })
	log.left = 200
	first, second := log.Add(Entry{Target: "a"}), log.Add(Entry{Target: strings.Repeat("b", 200)})
	log.left = 200
	third := log.Add(Entry{Target: "c"})
	if first != nil || second == nil || third == nil || log.Close() == nil || aborts != 1 || len(lines()) != 1 {
		t.Errorf("got %v, %v, %v, %d aborts and %q", first, second, third, aborts, lines())
	}
}
