import java.awt.image.BufferedImage;
import java.io.File;
import java.io.FileInputStream;
import java.nio.ByteBuffer;
import javax.imageio.ImageIO;
import the_2_cats_model.Model;

/** ASSETS FILES PICTURE [with a network]: uses the exported class as an app would. */
public class App {
  public static void main(String[] arguments) throws Exception {
    File folder = Model.unpack(path -> new FileInputStream(new File(arguments[0], path)), new File(arguments[1]));
    Model.Network rising = inputs -> new float[][] {{0, 1, 2, 3, 4, 5, 6, 7, 8, inputs[0].length}, new float[10]};
    Model.Network network = arguments.length > 3 ? rising : null;
    BufferedImage picture = ImageIO.read(new File(arguments[2]));
    int width = picture.getWidth(), height = picture.getHeight(), stride = 4 * width + 12;
    int[] colours = picture.getRGB(0, 0, width, height, null, 0, width);
    ByteBuffer rgba = ByteBuffer.allocateDirect(stride * height);
    for (int at = 0; at < colours.length; at++) rgba.putInt(at / width * stride + at % width * 4, colours[at] << 8);

    Model model = new Model(folder, network);
    try (Model second = new Model(folder, network)) {
      print("buffer", second.infer(rgba, width, height, stride));
    }
    print("colours", model.infer(colours, width, height));
    refuse(() -> model.infer(colours, width, height + 1));
    refuse(() -> model.infer(new float[3]));
    refuse(() -> model.infer(new float[0][]));
    model.close();
    refuse(() -> model.output(0));
  }

  static void print(String way, Model.Result result) {
    for (Model.Label each : result.classes) System.out.println(way + "\t" + each.name + "\t" + each.score);
  }

  static void refuse(Runnable call) {
    try {
      call.run();
    } catch (RuntimeException error) {
      System.out.println("refused\t" + error.getClass().getSimpleName() + "\t" + error.getMessage());
    }
  }
}
