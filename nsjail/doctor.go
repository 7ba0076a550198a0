package nsjail

import (
	"github.com/cordon/cordon/internal/doctor"
)

// Finding is one line of a diagnosis.
type Finding struct {
	Name string `json:"name"`
	// Status is "ok", "limited" or "failed". Only the last stops a default run.
	Status string `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// The values of Finding.Status.
const (
	StatusOK      = doctor.StatusOK
	StatusLimited = doctor.StatusLimited
	StatusFailed  = doctor.StatusFailed
)

// Diagnose launches a real sandbox, and reports what works on this host.
func Diagnose() []Finding {
	return convertAll(doctor.Diagnose(), func(f doctor.Finding) Finding { return Finding(f) })
}

// EngineFinding says whether an engine works on this host, and what it keeps.
// Its Status is never "failed": no default run depends on it.
type EngineFinding struct {
	Finding
	Promises []Keeping `json:"promises"`
}

// Keeping is one promise under one engine.
type Keeping struct {
	Name string `json:"name"`
	// Kept is "yes", "no", or the condition.
	Kept string `json:"kept"`
}

// DiagnoseEngines launches a real sandbox with each engine, the user's own runtimes included.
func DiagnoseEngines() []EngineFinding {
	return convertAll(doctor.DiagnoseEngines(), func(f doctor.EngineFinding) EngineFinding {
		return EngineFinding{Finding(f.Finding), convertAll(f.Promises, func(k doctor.Keeping) Keeping { return Keeping(k) })}
	})
}
