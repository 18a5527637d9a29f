package audit

import (
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/caddyrobots/caddy-robots/internal/report"
)

// The logs of several servers overlap, and share bots' budgets, so they are read side by side in order of
// time. Unpacking one can take megabytes. So a log is opened only when its time comes, and if too many
// are open at once, the rest of them is merged into one temporary file that is cheap to read.
const (
	maxOpenLogs    = 64
	maxOpenUnpacks = 24 << 20 // bytes
)

// A stream yields entries, roughly in order of time.
type stream interface {
	// head returns the entry that advance has moved to.
	head() *entry
	// advance moves on, counting lines in tally, and reports whether there is another entry.
	advance(tally *report.Report) (bool, error)
}

// A merger reads logs as one. Of its report it changes only what [reader.advance] does.
type merger struct {
	options  Options
	tally    *report.Report
	pending  []pendingLog // the earliest first
	open     []stream     // likewise
	failures []error      // of single logs
	broken   error        // the failure of a spool, which loses several
}

// A pendingLog is one of which only the first time is known.
type pendingLog struct {
	Log
	first int64 // in Unix nanoseconds
}

// newMerger looks at the start of each log.
func newMerger(logs []Log, options Options, tally *report.Report) *merger {
	m := &merger{options: options, tally: tally}
	for _, log := range logs {
		if log.Err != nil {
			m.failures = append(m.failures, log.Err)
		} else if first, ok := m.peek(log); ok {
			m.pending = append(m.pending, pendingLog{log, first})
		} else {
			m.start(log)
		}
	}
	slices.SortStableFunc(m.pending, func(a, b pendingLog) int { return cmp.Compare(a.first, b.first) })
	return m
}

// peek returns the time of a log's first entry, if it has one and can be read again.
func (m *merger) peek(log Log) (first int64, ok bool) {
	seeker, ok := log.Reader.(io.Seeker)
	if !ok {
		return 0, false
	}
	start, err := seeker.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, false // it is a pipe
	}
	defer func() { _, _ = seeker.Seek(start, io.SeekStart) }() // it has worked before
	r, err := newReader(log, m.options.Format)
	if err != nil {
		return 0, false
	}
	ok, _ = r.advance(new(report.Report)) // reading it again meets the same error
	return r.next.Logged.UnixNano(), ok
}

func (m *merger) isEmpty() bool { return len(m.pending)+len(m.open) == 0 }

// start opens a log.
func (m *merger) start(log Log) {
	if m.options.Progress != nil {
		log.Reader = io.TeeReader(log.Reader, m.options.Progress)
	}
	r, err := newReader(log, m.options.Format)
	if err != nil {
		m.failures = append(m.failures, err)
		return
	}
	m.makeRoom(r.memory)
	m.open = m.insert(m.open, r)
}

// insert advances a stream, and puts it in its place among others unless it has ended.
func (m *merger) insert(open []stream, s stream) []stream {
	more, err := s.advance(m.tally)
	if err != nil {
		m.failures = append(m.failures, err)
	}
	if !more {
		return open
	}
	i, _ := slices.BinarySearchFunc(open, s, func(a, b stream) int { return a.head().Logged.Compare(b.head().Logged) })
	return slices.Insert(open, i, s)
}

// step moves the earliest of some streams on.
func (m *merger) step(open []stream) []stream {
	earliest := open[0]
	return m.insert(slices.Delete(open, 0, 1), earliest)
}

// send sends all the entries.
func (m *merger) send(batches chan<- []entry) {
	const batchEntries, batchBytes = 256, 1 << 20
	batch, size := make([]entry, 0, batchEntries), 0
	for !m.isEmpty() && m.broken == nil {
		if len(m.pending) > 0 && (len(m.open) == 0 || m.pending[0].first <= m.open[0].head().Logged.UnixNano()) {
			m.start(m.pending[0].Log)
			m.pending = m.pending[1:]
			continue
		}
		e := m.open[0].head()
		batch, size = append(batch, *e), size+len(e.line)
		if len(batch) == batchEntries || size > batchBytes {
			batches <- batch
			batch, size = make([]entry, 0, batchEntries), 0
		}
		m.open = m.step(m.open)
	}
	batches <- batch
}

// makeRoom spools open logs, if one more that needs some memory would be too much.
func (m *merger) makeRoom(memory int) {
	var costly, cheap []stream
	for _, s := range m.open {
		if r, ok := s.(*reader); ok && r.memory > 0 {
			costly, memory = append(costly, s), memory+r.memory
		} else {
			cheap = append(cheap, s)
		}
	}
	if len(m.open) >= maxOpenLogs {
		costly, cheap = m.open, nil
	} else if memory <= maxOpenUnpacks || costly == nil {
		return
	}
	f, err := os.CreateTemp("", "caddy-robots-audit")
	if err != nil {
		return // then the audit takes more memory, and is still right
	}
	_ = os.Remove(f.Name()) // so that no crash leaves visitors' requests behind; Windows cannot do that
	s := &spool{file: f}
	m.broken = m.fill(s, costly)
	m.open = m.insert(cheap, s)
}

// A spool is a temporary file with the lines of several logs.
type spool struct {
	file    *os.File
	parsers []*parser
	decoder *gob.Decoder
	next    entry
}

type spooledLine struct {
	Parser int
	Text   string
}

// fill writes all that is left of some streams to a spool, and makes that ready to be read.
func (m *merger) fill(s *spool, open []stream) error {
	s.decoder = gob.NewDecoder(s2.NewReader(s.file, s2.ReaderMaxBlockSize(bufferSize)))
	packer := s2.NewWriter(s.file, s2.WriterBlockSize(bufferSize), s2.WriterConcurrency(1))
	encoder, index := gob.NewEncoder(packer), make(map[*parser]int)
	var err error
	for ; len(open) > 0 && err == nil; open = m.step(open) {
		e := open[0].head()
		if _, ok := index[e.parser]; !ok {
			index[e.parser], s.parsers = len(s.parsers), append(s.parsers, e.parser)
		}
		err = encoder.Encode(spooledLine{index[e.parser], e.line})
	}
	err = cmp.Or(err, packer.Close())
	_, seekErr := s.file.Seek(0, io.SeekStart)
	return cmp.Or(err, seekErr)
}

func (s *spool) head() *entry { return &s.next }

func (s *spool) advance(*report.Report) (bool, error) {
	var line spooledLine
	err := s.decoder.Decode(&line)
	if err == nil {
		s.next, err = s.parsers[line.Parser].parse(line.Text)
		s.next.line, s.next.parser = line.Text, s.parsers[line.Parser]
	}
	if err == nil {
		return true, nil
	}
	_, _ = s.file.Close(), os.Remove(s.file.Name()) // it was only read since it was written
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return false, fmt.Errorf("reading merged logs from a temporary file: %w", err)
}
