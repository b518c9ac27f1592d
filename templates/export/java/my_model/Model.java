package my_model;

import java.io.BufferedReader;
import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** The model: load it once, then infer, and close it. It needs Java 8, and no class of Android's. */
public final class Model implements AutoCloseable {
  /** As {@code context.getAssets()::open}. */
  public interface Assets {
    InputStream open(String path) throws IOException;
  }

  /** Runs the model's file in place of the built-in runtime. Tensors are in the order and layout of config.json's "in_file". */
  public interface Network {
    float[][] run(float[][] inputs);
  }

  public static class Label {
    public int index;
    public String name;
    public float score;
  }

  public static final class Point {
    public float x, y;
  }

  public static final class Detection extends Label {
    public float left, top, right, bottom;
  }

  /** The model's task fills one list, with the best first. Points and boxes are in the picture's pixels. */
  public static final class Result {
    public final List<Label> classes = new ArrayList<>();
    public final List<Point> points = new ArrayList<>();
    public final List<Detection> detections = new ArrayList<>();
  }

  static {
    System.loadLibrary("my_model");
  }

  private final List<String> names;
  private final Network network;
  private long handle;

  /** Copies the model out of the assets, unless that very model is there already. Returns its folder. */
  public static synchronized File unpack(Assets assets, File parent) throws IOException {
    List<String> listing = lines(assets.open("my_model/files.txt"));
    File folder = new File(parent, "my_model"), stamp = new File(folder, "files.txt");
    if (stamp.exists() && lines(new FileInputStream(stamp)).equals(listing)) return folder;
    stamp.delete();
    for (String line : listing) copy(assets, line.substring(line.indexOf(' ') + 1), folder);
    copy(assets, "files.txt", folder);
    return folder;
  }

  public Model(File folder) throws IOException {
    this(folder, null);
  }

  public Model(File folder, Network network) throws IOException {
    this.network = network;
    names = lines(new FileInputStream(new File(folder, "labels.txt")));
    handle = load(folder.getPath().getBytes(StandardCharsets.UTF_8), network != null);
  }

  /** Takes an upright picture, as {@code Bitmap.getPixels} gives it. Alpha is ignored. */
  public synchronized Result infer(int[] argb, int width, int height) {
    require(width > 0 && height > 0 && argb.length >= (long) width * height, "the array is smaller than the picture");
    runOnColours(open(), argb, width, height);
    return result();
  }

  /** Takes RGBA bytes from the start of a direct buffer, with no copy. The stride is in bytes. */
  public synchronized Result infer(ByteBuffer rgba, int width, int height, int stride) {
    require(rgba.isDirect(), "the buffer must be direct");
    require(width > 0 && height > 0 && stride >= 4L * width, "the picture is empty, or its stride is shorter than a row");
    require(rgba.capacity() >= (height - 1L) * stride + 4L * width, "the buffer is smaller than the picture");
    runOnBuffer(open(), rgba, width, height, stride);
    return result();
  }

  /** Takes the values of each input, as the original float model does. */
  public synchronized Result infer(float[]... inputs) {
    int count = inputCount(open());
    require(inputs.length == count, "the model takes " + count + " arrays, one for each input");
    for (int index = 0; index < inputs.length; index++) writeInput(open(), index, inputs[index]);
    runOnInputs(open());
    return result();
  }

  /** Of the last inference, as the original float model gives it. */
  public synchronized float[] output(int index) {
    return readOutput(open(), index);
  }

  @Override
  public synchronized void close() {
    release(handle);
    handle = 0;
  }

  private long open() {
    if (handle == 0) throw new IllegalStateException("the model is closed");
    return handle;
  }

  private Result result() {
    float[] fields = readResult(handle);
    Result result = new Result();
    int at = 3;
    for (; result.classes.size() < fields[0]; at += 2) result.classes.add(labelled(new Label(), fields, at));
    while (result.points.size() < fields[1]) {
      Point point = new Point();
      point.x = fields[at++];
      point.y = fields[at++];
      result.points.add(point);
    }
    for (; result.detections.size() < fields[2]; at += 6) {
      Detection found = labelled(new Detection(), fields, at);
      found.left = fields[at + 2];
      found.top = fields[at + 3];
      found.right = fields[at + 4];
      found.bottom = fields[at + 5];
      result.detections.add(found);
    }
    return result;
  }

  private <T extends Label> T labelled(T label, float[] fields, int at) {
    label.index = (int) fields[at];
    label.name = label.index < names.size() ? names.get(label.index) : "class " + label.index;
    label.score = fields[at + 1];
    return label;
  }

  // The native code calls this.
  private float[][] runNetwork(float[][] inputs) {
    return network.run(inputs);
  }

  private static void require(boolean condition, String message) {
    if (!condition) throw new IllegalArgumentException(message);
  }

  private static List<String> lines(InputStream stream) throws IOException {
    List<String> lines = new ArrayList<>();
    try (BufferedReader reader = new BufferedReader(new InputStreamReader(stream, StandardCharsets.UTF_8))) {
      for (String line; (line = reader.readLine()) != null; ) lines.add(line);
    }
    return lines;
  }

  private static void copy(Assets assets, String name, File folder) throws IOException {
    File target = new File(folder, name);
    target.getParentFile().mkdirs();
    try (InputStream from = assets.open("my_model/" + name); OutputStream to = new FileOutputStream(target)) {
      byte[] chunk = new byte[1 << 16];
      for (int size; (size = from.read(chunk)) >= 0; ) to.write(chunk, 0, size);
    }
  }

  private native long load(byte[] folder, boolean hasNetwork);
  private native void release(long handle);
  private native void runOnColours(long handle, int[] argb, int width, int height);
  private native void runOnBuffer(long handle, ByteBuffer rgba, int width, int height, int stride);
  private native void runOnInputs(long handle);
  private native float[] readResult(long handle);
  private native int inputCount(long handle);
  private native void writeInput(long handle, int index, float[] values);
  private native float[] readOutput(long handle, int index);
}
