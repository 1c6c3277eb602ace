/** A matrix cut into the groups that share a scale, in row-major order. Those at the edges may be partial. */
export class Tiling {
  readonly down: number;
  readonly across: number;
  readonly groups: number;
  private readonly rows: number;
  private readonly cols: number;
  private readonly height: number;
  private readonly width: number;

  constructor(rows: number, cols: number, height: number, width: number) {
    this.rows = rows;
    this.cols = cols;
    this.height = height;
    this.width = width;
    this.down = Math.ceil(rows / height);
    this.across = Math.ceil(cols / width);
    this.groups = this.down * this.across;
  }

  /** Consecutive runs of elements, such as ggml's blocks. */
  static runs(elements: number, length: number): Tiling {
    return new Tiling(elements / length, length, 1, length);
  }

  groupOf(index: number): number {
    const row = Math.floor(index / this.cols);
    return Math.floor(row / this.height) * this.across + Math.floor((index % this.cols) / this.width);
  }

  /** An element's place among those of its group, and their count. */
  placeOf(index: number): { readonly place: number; readonly length: number } {
    const [row, col] = [Math.floor(index / this.cols), index % this.cols];
    const [y, x] = [row % this.height, col % this.width];
    const width = Math.min(this.width, this.cols - col + x);
    return { place: y * width + x, length: width * Math.min(this.height, this.rows - row + y) };
  }
}
