// The instructions that only move elements, of any type.
#include "kernels_c/elementwise/block.h"
#include "kernels_c/integers.h"

// Each row's last vector runs over into the next row, or into the temporary's slack.
NK_INLINE void fill_rows(int size, const nk_block* block) {
  NK_EACH_ROW(row, block, 1) {
    const vi copies = nk_copies_of(row.x[0].at, size);
    int64_t at = 0;
    do {
      memcpy((char*)row.y.at + at, &copies, sizeof copies);
      __asm__("" : "+r"(at));  // Keeps the loop from becoming a call to memset.
    } while ((at += sizeof copies) < row.count * size);
  }
}

NK_MAP_LOOP(copy, void) {
  const nk_rows x = block->x[0], y = block->y;
  const int64_t row_size = block->count * y.size;
  if (x.step == 0) {
    if (y.size == 1) fill_rows(1, block);
    if (y.size == 2) fill_rows(2, block);
    if (y.size == 4) fill_rows(4, block);
  } else if (x.stride == 0 && y.stride == row_size) {
    memcpy(y.at, x.at, row_size);
    for (int64_t done = row_size, size = block->rows * row_size; done < size; done *= 2) {
      memcpy((char*)y.at + done, y.at, nk_min(done, size - done));
    }
  } else {
    NK_EACH_ROW(row, block, 1) memmove(row.y.at, row.x[0].at, row_size);
  }
  return NK_STATUS_OK;
}

static nk_status select_words(const nk_block* block) {
  vi copies[3];
  NK_EACH_ROW(row, block, 3) {
    nk_reader condition = nk_start_reading(row.x[0], 1, &copies[0]);
    nk_reader a = nk_start_reading(row.x[1], sizeof(float), &copies[1]);
    nk_reader b = nk_start_reading(row.x[2], sizeof(float), &copies[2]);
    NK_EACH_VECTOR(0, row.count, {
      const vi holds = nk_next_bytes(&condition, n) != 0;
      const vf y = vf_select(holds, nk_next_floats(&a, n), nk_next_floats(&b, n));
      vf_write((float*)row.y.at + i, y, n);
    });
  }
  return NK_STATUS_OK;
}

NK_INLINE nk_status select_elements(int size, const nk_block* block) {
  NK_EACH_ROW(row, block, 3) {
    for (int64_t i = 0; i < row.count; i++) {
      const int64_t holds = -nk_read_number(row.x[0].at, i * row.x[0].step, 1);
      const int64_t yes = nk_read_integer((char*)row.x[1].at + i * row.x[1].step, 0, size);
      const int64_t no = nk_read_integer((char*)row.x[2].at + i * row.x[2].step, 0, size);
      nk_write_integer(row.y.at, i, size, (holds & yes) | (~holds & no));
    }
  }
  return NK_STATUS_OK;
}

NK_MAP_LOOP(select, void) {
  switch (block->y.size) {
    case 1:
      return select_elements(1, block);
    case 2:
      return select_elements(2, block);
    case 4:
      return select_words(block);
    default:
      return select_elements(8, block);
  }
}
