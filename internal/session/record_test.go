package session

import (
	"encoding/hex"
	"reflect"
	"testing"

	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

func TestSessionRecordOfVersionOneIsRead(t *testing.T) {
	record, err := hex.DecodeString("0109636f6e7461696e6564022f77010104686964650178062f772f737263020000022f77")
	if err != nil {
		t.Fatal(err)
	}
	want := &config{
		version: 1, dir: "/w/src", stage: supervisor.Undoable, dormant: "/w",
		Options: options.Options{Profile: "contained", Workspace: "/w", NoProject: true, Flags: []profiles.Flag{{Name: "hide", Value: "x"}}},
	}
	if got, crashed := readRecord(record); crashed || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v (crashed: %v), want %+v", got, crashed, want)
	}
}
