package wal

import (
	"bytes"
	"testing"

	"github.com/google/uuid"
)

type bytesFile struct {
	File
	data *bytes.Reader
}

func (f bytesFile) ReadAt(buf []byte, offset int64) (int, error) { return f.data.ReadAt(buf, offset) }

// The fuzzer cannot find checksums, so the block is sealed for it, and then harmed.
func FuzzBlocks(f *testing.F) {
	packed, flags := appendPayload(nil, bytes.Repeat([]byte("line\n"), 100))
	f.Add([]byte("junk before"), packed, uint32(flags), uint32(len(packed)), uint64(1), uint64(5))
	f.Fuzz(func(t *testing.T, junk, payload []byte, flags, length uint32, first, end uint64) {
		name := segmentName{number: 3, salt: 0x6b6e756a}
		data := append(appendPreamble(nil, segmentMagic, uuid.Max), junk...)
		sealed := block{Span: Span{first, end}, offset: int64(len(data)), length: length, checksum: checksum(payload), flags: blockFlags(flags)}
		data = append(append(data, make([]byte, blockHeaderBytes)...), payload...)
		sealed.putHeader(data[sealed.offset:], name)

		sc := &scanner{file: bytesFile{data: bytes.NewReader(data)}, name: name, limit: int64(len(data))}
		blocks, err := scanAll(sc)
		if err != nil {
			t.Fatal(err)
		}
		if first < end && int(length) == len(payload) && (len(blocks) == 0 || blocks[0].block != sealed || !blocks[0].intact) {
			t.Fatalf("found %+v, want %+v", blocks, sealed)
		}
		if record, ok := sealed.decode(payload); ok && len(record) > MaxRecordBytes {
			t.Fatalf("decoded %d bytes", len(record))
		}
	})
}

func FuzzCheckpointSlot(f *testing.F) {
	f.Add(slot{uuid.Max, 1, 2, 3, []byte("payload")}.appendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := parseSlot(data); err == nil && !bytes.HasPrefix(data[preambleBytes:], s.appendTo(nil)[preambleBytes:]) {
			t.Fatalf("%x was read as %+v", data, s)
		}
	})
}
