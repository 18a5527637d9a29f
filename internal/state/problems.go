package state

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/caddyrobots/caddy-robots/internal/problem"
)

// StorageProblems says what is wrong with the storage. One that cannot be written to fails in other
// ways too, so reading is judged only after a save has worked.
func (s *State) StorageProblems() []problem.Problem {
	const loss = "so bans, counts, lists and the key for passes cannot be stored, and a restart would lose them"
	saveErr, mergeErr := s.records.saveErr.Load(), s.records.mergeErr.Load()
	p := problem.Problem{Kind: problem.StorageFailing, Fix: "repair the storage; until then the module works from memory"}
	switch {
	case saveErr == nil:
		return nil
	case errors.Is(*saveErr, syscall.EROFS) || errors.Is(*saveErr, fs.ErrPermission):
		p.Kind, p.Problem = problem.StorageReadOnly, fmt.Sprintf("Caddy's storage is read-only (%v), %s", *saveErr, loss)
		p.Fix = "let Caddy's user write there, or name another place with the global storage option"
	case *saveErr != nil:
		p.Problem = fmt.Sprintf("writing to Caddy's storage fails (%v), %s", *saveErr, loss)
	case mergeErr != nil && *mergeErr != nil:
		p.Problem = fmt.Sprintf("some of what other processes stored cannot be read or cleared away (%v), so this one goes on without it", *mergeErr)
	default:
		return nil
	}
	return []problem.Problem{p}
}

// HasSaved reports whether the last save has worked.
func (s *State) HasSaved() bool {
	err := s.records.saveErr.Load()
	return err != nil && *err == nil
}
