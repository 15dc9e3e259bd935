package wal

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/google/uuid"
)

type bytesFile struct {
	File
	data *bytes.Reader
}

func (f bytesFile) ReadAt(buf []byte, offset int64) (int, error) { return f.data.ReadAt(buf, offset) }

// squeezable returns a record that S2 alone leaves a little over a sector, and its payload.
func squeezable(t testing.TB) (record, payload []byte) {
	var p packer
	for n := 0; len(payload) <= sectorBytes; n++ {
		record = fmt.Appendf(record, "served request %d\n", n*n*n*7919)
		payload, _ = p.pack(nil, record)
	}
	payload, saved := p.saveSector(payload, 0)
	if !saved || len(payload) > sectorBytes {
		t.Fatalf("the payload still has %d bytes", len(payload))
	}
	return record, payload
}

func TestLoneRecordIsSqueezedIntoFewerSectors(t *testing.T) {
	record, _ := squeezable(t)
	l, err := Open(t.TempDir(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	r := l.NewReader()
	defer r.Close()
	for i := range int64(3) {
		number, err := l.Append(record)
		if err := errors.Join(err, l.Sync()); err != nil {
			t.Fatal(err)
		}
		got, err := r.Read(t.Context(), number)
		if used := l.Stats().Bytes; err != nil || !bytes.Equal(got.Data, record) || used != (i+1)*sectorBytes {
			t.Fatalf("read %d of %d bytes, %v; the log takes %d", len(got.Data), len(record), err, used)
		}
	}
}

// The fuzzer cannot find checksums, so the block is sealed for it, and then harmed.
func FuzzBlocks(f *testing.F) {
	packed, flags := new(packer).pack(nil, bytes.Repeat([]byte("line\n"), 100))
	f.Add([]byte("junk before"), packed, uint32(flags), uint32(len(packed)), uint64(1), uint64(5))
	_, coded := squeezable(f)
	f.Add([]byte{}, coded, uint32(flagS2|flagHuffman), uint32(len(coded)), uint64(1), uint64(5))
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
		if record, ok := new(packer).unpack(payload, sealed.flags); ok && len(record) > MaxRecordBytes {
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
